//! Which handles a move takes.

use std::cmp::Reverse;

use vramkeeper_core::backend::Handle;
use vramkeeper_core::units::Bytes;

use super::State;
use super::entry::Entry;
use crate::{Card, Driver};

#[derive(Clone, Copy)]
pub enum Selection {
    /// Whole handles that have at least this much on the card together, and little more.
    AtLeast(Bytes),
    /// Handles that have up to this much spilled together.
    Spilled(Bytes),
}

impl<D: Driver> State<D> {
    pub(super) fn names_on(
        &self,
        card: &Card<D>,
        wanted: impl Fn(&Entry<D>) -> bool,
    ) -> Vec<Handle> {
        let here =
            self.entries.iter().filter(|(_, entry)| std::ptr::eq(entry.description.card, card));
        here.filter(|(_, entry)| wanted(entry)).map(|(name, _)| *name).collect()
    }

    pub(super) fn select(&self, card: &Card<D>, selection: Selection) -> Vec<Handle> {
        let size: fn(&Entry<D>) -> Bytes = match selection {
            Selection::AtLeast(_) => Entry::on_card,
            Selection::Spilled(_) => Entry::spilled,
        };
        let names = self.names_on(card, |entry| entry.can_move() && size(entry) > Bytes::ZERO);
        let sized = names.into_iter().map(|name| (size(&self.entries[&name]), name)).collect();
        match selection {
            Selection::AtLeast(amount) => cover(sized, amount),
            Selection::Spilled(room) => {
                fit(sized, room).0.into_iter().map(|(_, name)| name).collect()
            }
        }
    }
}

type Sized = Vec<(Bytes, Handle)>;

/// Those that fit in `room`, taking the largest first, and the rest.
pub fn fit(mut all: Sized, mut room: Bytes) -> (Sized, Sized) {
    all.sort_by_key(|&(size, name)| (Reverse(size), name.0));
    all.into_iter().partition(|&(size, _)| (size <= room).then(|| room -= size).is_some())
}

/// Handles that make up `amount` with little to spare, or all of them.
fn cover(all: Sized, amount: Bytes) -> Vec<Handle> {
    let single = all
        .iter()
        .copied()
        .filter(|&(size, _)| size >= amount)
        .min_by_key(|&(size, name)| (size, name.0));
    let (mut chosen, mut rest) = fit(all, amount);
    let total = |chosen: &Sized| chosen.iter().map(|&(size, _)| size).sum::<Bytes>();
    if total(&chosen) < amount {
        chosen.extend(rest.pop());
    }
    let single = single.filter(|&(size, _)| size < total(&chosen));
    single.map_or(chosen, |single| vec![single]).into_iter().map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(sizes: &[u64], amount: u64) -> Vec<u64> {
        let all = sizes.iter().enumerate().map(|(at, &size)| (Bytes(size), Handle(at as u64)));
        cover(all.collect(), Bytes(amount)).into_iter().map(|name| sizes[name.0 as usize]).collect()
    }

    #[test]
    fn little_more_is_parked_than_was_asked_for() {
        assert_eq!(covered(&[2, 100, 30, 1000, 30], 60), [30, 30]);
        assert_eq!(covered(&[2, 100, 30, 1000, 30], 131), [100, 30, 2]);
        assert_eq!(covered(&[2, 100, 30, 1000, 30], 163), [1000]);
        assert_eq!(covered(&[60, 60, 70], 65), [70]);
        assert_eq!(covered(&[5, 6], u64::MAX), [6, 5]);
        assert_eq!(covered(&[5, 6], 0), [0; 0]);
    }
}
