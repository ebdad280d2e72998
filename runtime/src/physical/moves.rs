//! Takes memory off the card, and brings it back.
//!
//! Whatever fails, an entry is always in one of two states. Without a copy, it is whole, mapped and up to
//! date. With one, the copy is the truth, and whatever is left of its parts and mappings is only reused.

use std::cmp::Reverse;

use vramkeeper_core::backend::{Fault, Handle};
use vramkeeper_core::pool::PAGE;
use vramkeeper_core::quota::Reservation;
use vramkeeper_core::units::Bytes;

use super::entry::{Description, Entry};
use super::host_copy::HostCopy;
use super::selection::{Selection, fit};
use super::{Physical, State, direct, transfer, window};
use crate::parking::Obstacle;
use crate::{Card, Driver};

/// Each batch costs the link a pause, and the first is what a neighbour's wake has to wait for.
const BATCH: Bytes = Bytes::mib(128);

impl<D: Driver> Physical<D> {
    /// Copies memory to the host and releases it. The gate is closed and the device is idle. With
    /// `keep`, the charge goes into that reservation, but for the given amount.
    pub(crate) fn park(
        &self,
        card: &'static Card<D>,
        selection: Selection,
        is_wanted: &(dyn Fn() -> bool + Sync),
        keep: Option<(&mut Reservation<'_>, Bytes)>,
    ) -> Result<Bytes, Obstacle> {
        let state = &mut *self.state.lock();
        let names = state.select(card, selection);
        let moved: Bytes = names.iter().map(|name| state.entries[name].on_card()).sum();
        let mut keep = keep.map(|(reservation, given_up)| (reservation, moved - given_up));
        let mut batches = state.with_copies(names)?.into_iter();
        let outcome = batches.try_for_each(|batch| {
            state.as_one_change(card, |state| state.park(card, batch, is_wanted, &mut keep))
        });
        state.keep_if_locked(batches.flatten().map(|(_, copy)| copy));
        outcome.map(|()| moved)
    }

    /// Brings back all that is parked of a card, or nothing. `on_host` of it is spilled, and the
    /// reservation covers the rest.
    pub(crate) fn wake(
        &self,
        card: &'static Card<D>,
        room: Reservation<'_>,
        on_host: Bytes,
    ) -> Result<(), Obstacle> {
        self.state.lock().as_one_change(card, |state| {
            state.wake(state.names_on(card, |entry| entry.copy.is_some()), room, on_host)
        })
    }

    /// Brings back as much as fits in `room` of what the device can copy directly. False if that is nothing.
    pub(crate) fn wake_part(&self, card: &'static Card<D>, room: Bytes) -> bool {
        let state = &mut *self.state.lock();
        let is_direct = |entry: &Entry<D>| entry.copy.as_ref().is_some_and(HostCopy::is_locked);
        let sized = |name| (state.entries[&name].missing(), name);
        let all = state.names_on(card, is_direct).into_iter().map(sized).collect();
        let (sizes, names): (Vec<Bytes>, Vec<Handle>) = fit(all, room).0.into_iter().unzip();
        let size = Some(sizes.into_iter().sum()).filter(|size| *size > Bytes::ZERO);
        size.and_then(|size| card.account().try_reserve_for_wake(size)).is_some_and(|room| {
            state.as_one_change(card, |state| state.wake(names, room, Bytes::ZERO)).is_ok()
        })
    }

    /// The least that [`Selection::Spilled`] needs to bring anything back.
    pub(crate) fn smallest_spilled(&self, card: &Card<D>) -> Option<Bytes> {
        let state = self.state.lock();
        let names = state.names_on(card, |entry| entry.can_move() && entry.spilled() > Bytes::ZERO);
        names.iter().map(|name| state.entries[name].spilled()).min()
    }
}

/// Entries that leave the card together, each with a place for its contents.
type Batch = Vec<(Handle, HostCopy)>;

impl<D: Driver> State<D> {
    /// Those that the device can copy directly go first, a few at a time, so that a neighbour can begin
    /// to wake meanwhile. The others keep many threads busy, and go together.
    fn with_copies(&mut self, names: Vec<Handle>) -> Result<Vec<Batch>, Obstacle> {
        let (mut batches, mut staged, mut filled) = (Vec::<Batch>::new(), Batch::new(), BATCH);
        for name in names {
            let size = self.entries[&name].description.size;
            if let Some(copy) = self.take_spare_copy(size) {
                if filled >= BATCH {
                    (_, filled) = (batches.push(Batch::new()), Bytes::ZERO);
                }
                batches.last_mut().expect("one has been begun").push((name, copy));
                filled += size;
            } else if let Some(copy) = HostCopy::new(size) {
                staged.push((name, copy));
            } else {
                self.keep_if_locked(batches.into_iter().flatten().map(|(_, copy)| copy));
                return Err(Obstacle::NoAddresses);
            }
        }
        batches.extend((!staged.is_empty()).then_some(staged));
        Ok(batches)
    }

    fn park(
        &mut self,
        card: &'static Card<D>,
        batch: Batch,
        is_wanted: &(dyn Fn() -> bool + Sync),
        keep: &mut Option<(&mut Reservation<'_>, Bytes)>,
    ) -> Result<(), Obstacle> {
        let pairs: Vec<_> = batch.iter().map(|(name, copy)| (&self.entries[name], copy)).collect();
        let copied = window::through(&pairs, |context, spans| match spans[0].copy.is_locked() {
            true if !is_wanted() => Err(Obstacle::NotWanted),
            true => direct::download(context, spans),
            false => transfer::download(context, spans, is_wanted),
        });
        let (_unsettled, mut left) = (card.account().unsettle(), batch.into_iter());
        let mut leave = |(name, copy): (Handle, HostCopy)| {
            let leave = |entry: &mut Entry<D>| {
                entry.copy = Some(copy);
                entry.leave_card(keep.as_mut())
            };
            self.change(name, leave).unwrap_or(Ok(()))
        };
        let outcome = copied.and_then(|()| Ok(left.try_for_each(&mut leave)?));
        self.keep_if_locked(left.map(|(_, copy)| copy));
        outcome
    }

    /// Brings back all of these, or none.
    fn wake(
        &mut self,
        mut names: Vec<Handle>,
        mut room: Reservation<'_>,
        mut on_host: Bytes,
    ) -> Result<(), Obstacle> {
        // The large ones are spilled, since small ones are used more for their size.
        names.sort_by_key(|name| (Reverse(self.entries[name].missing()), name.0));
        let rebuilt = names.iter().try_for_each(|&name| {
            let rebuild = |entry: &mut Entry<D>| {
                let spilled = on_host.round_up(PAGE).min(entry.missing());
                on_host -= spilled;
                entry.rebuild(&mut room, spilled)
            };
            self.change(name, rebuild).unwrap_or(Ok(()))
        });
        let entries = names.iter().map(|name| &self.entries[name]);
        let (locked, staged): (Vec<_>, Vec<_>) = entries
            .filter_map(|entry| Some((entry, entry.copy.as_ref()?)))
            .partition(|(_, copy)| copy.is_locked());
        let outcome = rebuilt
            .map_err(Obstacle::from)
            .and_then(|()| window::through(&locked, direct::upload))
            .and_then(|()| window::through(&staged, transfer::upload));
        let finish = |entry: &mut Entry<D>| match outcome {
            Ok(()) => entry.copy.take(),
            Err(_) => (entry.leave_card(None), None).1,
        };
        let copies: Vec<_> =
            names.into_iter().filter_map(|name| self.change(name, finish)?).collect();
        self.keep_if_locked(copies);
        outcome
    }
}

impl<D: Driver> Entry<D> {
    /// Releases what it has, and the charge for that. It has a copy.
    fn leave_card(
        &mut self,
        keep: Option<&mut (&mut Reservation<'_>, Bytes)>,
    ) -> Result<(), Fault> {
        let outcome = self.destroy();
        let (Description { card, kind, .. }, mut released) =
            (self.description, self.charged - self.on_card());
        self.charged -= released;
        if let Some((reservation, wanted)) = keep {
            let kept = released.min(*wanted);
            reservation.take_over(kind, kept);
            (released, *wanted) = (released - kept, *wanted - kept);
        }
        card.account().release(kind, released);
        outcome
    }

    fn rebuild(&mut self, room: &mut Reservation<'_>, on_host: Bytes) -> Result<(), Fault> {
        let Description { kind, properties, .. } = self.description;
        let created = self.add_parts(on_host, |size| D::create(&properties, size));
        let more = self.on_card() - self.charged;
        room.convert(kind, more);
        self.charged += more;
        created?;
        let parts = &self.parts;
        self.mappings.iter_mut().try_for_each(|it| {
            it.apply(&properties, parts).and_then(|()| it.give_access(&properties))
        })
    }
}
