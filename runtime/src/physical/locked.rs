//! Host copies that are page-locked, and kept from one park to the next.
//!
//! Unlocking may hold up the program's launches, so a locked copy that its entry no longer needs
//! becomes a spare one. Only [`Physical::unlock_copies`] and the end of a context unlock anything.

use std::sync::atomic::Ordering::Relaxed;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::thread;
use vramkeeper_core::units::Bytes;

use super::host_copy::HostCopy;
use super::{Physical, State};
use crate::{Card, Context, Driver};

/// Unmapping more than this takes a while, which the program need not wait for.
const QUICK_TO_FREE: Bytes = Bytes::mib(256);

impl<D: Driver> Physical<D> {
    /// How much of a card's parked memory is worth locking, and is not locked yet.
    pub(crate) fn lockable(&self, card: &Card<D>) -> Bytes {
        let state = self.state.lock();
        let here = state.entries.values().filter(|it| std::ptr::eq(it.description.card, card));
        let copies = here.filter_map(|entry| entry.copy.as_ref());
        copies.filter(|it| it.is_worth_locking()).map(|it| it.size() - it.locked).sum()
    }

    /// Locks at least `amount` of that, or all of it.
    pub(crate) fn lock_copies(&self, card: &Card<D>, mut amount: Bytes) -> Result<(), Fault> {
        let mut state = self.state.lock();
        for entry in state.entries.values_mut().filter(|it| std::ptr::eq(it.description.card, card))
        {
            let Some(copy) = entry.copy.as_mut().filter(|it| it.is_worth_locking()) else {
                continue;
            };
            let context = match copy.locked {
                Bytes::ZERO => D::context_for(card, &entry.description.properties),
                _ => card.contexts().find(|context| context.owner() == copy.locked_by),
            };
            let (context, from) = (context.ok_or(Fault::Unsuited)?, copy.locked);
            for (offset, start, size) in copy.pieces().filter(|&(offset, ..)| offset >= from) {
                if amount == Bytes::ZERO {
                    return Ok(());
                }
                let lock = || {
                    // SAFETY: a copy is not unmapped while any of it is locked.
                    unsafe { D::lock_pages(start, size) }?;
                    set_locked(context, copy, offset + size);
                    Ok(())
                };
                context.run(lock).ok_or(Fault::Unsuited)??;
                amount -= size;
            }
        }
        Ok(())
    }

    /// Frees a card's spare copies. With `parked_too`, those in use become pageable again. The device
    /// must be idle.
    pub(crate) fn unlock_copies(&self, card: &Card<D>, parked_too: bool) -> Result<(), Fault> {
        let state = &mut *self.state.lock();
        let unlock = |context: &Context<D>, copy: &mut HostCopy| {
            let locked = copy.locked;
            copy.pieces().rev().filter(|&(offset, ..)| offset < locked).try_for_each(
                |(offset, start, _)| {
                    context.run(|| D::unlock_pages(start)).unwrap_or(Ok(()))?;
                    set_locked(context, copy, offset);
                    Ok(())
                },
            )
        };
        card.contexts().try_for_each(|context| state.each_locked(context, parked_too, unlock))
    }

    /// The context has ended, and the driver has unlocked its pages.
    pub(crate) fn forget_locks(&self, gone: &Context<D>) {
        if gone.card.totals.locked() > Bytes::ZERO {
            let forget = |context: &_, copy: &mut _| {
                set_locked(context, copy, Bytes::ZERO);
                Ok(())
            };
            let _ = self.state.lock().each_locked(gone, true, forget);
        }
    }
}

impl<D: Driver> State<D> {
    pub(super) fn take_spare_copy(&mut self, size: Bytes) -> Option<HostCopy> {
        let fits = |copy: &HostCopy| copy.size() == size && copy.is_locked();
        self.spare_copies.iter().rposition(fits).map(|at| self.spare_copies.swap_remove(at))
    }

    /// Takes the copies that their entries no longer need.
    pub(super) fn keep_if_locked(&mut self, copies: impl IntoIterator<Item = HostCopy>) {
        let (locked, pageable): (Vec<_>, Vec<_>) =
            copies.into_iter().partition(|copy| copy.locked > Bytes::ZERO);
        self.spare_copies.extend(locked);
        if pageable.iter().map(HostCopy::size).sum::<Bytes>() > QUICK_TO_FREE {
            let _ = thread::spawn("vramkeeper-free", move || drop(pageable));
        }
    }

    /// Has `unlock` deal with each copy that the context has locked, and frees the spare ones.
    fn each_locked(
        &mut self,
        context: &Context<D>,
        parked_too: bool,
        unlock: impl Fn(&Context<D>, &mut HostCopy) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut spare = std::mem::take(&mut self.spare_copies);
        let parked = self.entries.values_mut().filter_map(|entry| entry.copy.as_mut());
        let outcome = (spare.iter_mut().chain(parked.filter(|_| parked_too)))
            .filter(|copy| copy.locked > Bytes::ZERO && copy.locked_by == context.owner())
            .try_for_each(|copy| unlock(context, copy));
        self.keep_if_locked(spare);
        outcome
    }
}

/// Locked copies are charged as pinned memory.
fn set_locked<D: Driver>(context: &Context<D>, copy: &mut HostCopy, locked: Bytes) {
    let card = context.card;
    card.account().force(Kind::Pinned, locked - copy.locked);
    card.account().release(Kind::Pinned, copy.locked - locked);
    card.totals.locked.fetch_add(locked.0.wrapping_sub(copy.locked.0), Relaxed);
    (copy.locked, copy.locked_by) = (locked, context.owner());
}
