//! Jobs that give way to one another again and again.
//!
//! A park is bound by the host, which has to zero new pages and copy into them. So a job that is
//! asked to give way soon after it has woken page-locks its host copies, and keeps them for the next
//! time. The device then copies by itself, and in both directions at once.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::units::Bytes;
use vramkeeper_core::{host_ram, log, os};

use crate::{Card, Driver, process};

/// Moves of one swapping job are no further apart than this, and so much for each GiB. That is well
/// over a turn.
const LONGEST_GAP: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(4));

/// So much is locked at a time, which is what a wake may have to wait for.
const STEP: Bytes = Bytes::mib(256);

/// The program may need host RAM too, so this many times what is locked must be left for it.
const RAM_LEFT: u64 = 2;

#[derive(Default)]
pub struct Swapping {
    /// When the last move will be too long ago, in nanoseconds.
    until: AtomicU64,
    /// Whether the copies of the last park are still to be locked.
    is_locking: AtomicBool,
}

impl<D: Driver> Card<D> {
    pub(super) fn note_move(&self, size: Bytes) {
        let gib = size.max(self.totals.locked()).0 as f64 / Bytes::gib(1).0 as f64;
        let until = os::now() + LONGEST_GAP.0 + LONGEST_GAP.1.mul_f64(gib);
        self.swapping.until.store(until.as_nanos() as u64, Relaxed);
    }

    fn has_moved_lately(&self) -> bool {
        (os::now().as_nanos() as u64) < self.swapping.until.load(Relaxed)
    }

    pub(super) fn note_giving_way(&self) {
        if self.has_moved_lately() {
            self.note_move(self.totals.parked());
            self.swapping.is_locking.store(true, Relaxed);
        }
    }

    /// Under a pinned quota, the room is all the program's.
    fn may_keep_locked(&self, size: Bytes) -> bool {
        self.has_moved_lately()
            && self.opened_account().is_some_and(|it| it.limit_of(Kind::Pinned).is_none())
            && host_ram::available().size.0 / RAM_LEFT >= size.0
    }

    /// Takes one step, and says whether another may follow. The caller holds `mover`.
    pub(super) fn lock_some(&self) -> bool {
        let physical = &D::vendor().physical;
        if !self.swapping.is_locking.swap(false, Relaxed) || process().parking().has_sleepers() {
            return false;
        }
        let more = physical.lockable(self);
        if more == Bytes::ZERO || !self.may_keep_locked(self.totals.locked() + more) {
            return false;
        }
        // The spare copies did not fit this park. The program is parked, so unlocking holds nothing up.
        let step =
            physical.unlock_copies(self, false).and_then(|()| physical.lock_copies(self, STEP));
        let goes_on = step.inspect_err(|fault| log!("cannot lock a host copy: {fault:?}")).is_ok();
        self.swapping.is_locking.store(goes_on, Relaxed);
        goes_on
    }

    pub(super) fn is_due_to_unlock(&self) -> bool {
        let locked = self.totals.locked();
        locked > Bytes::ZERO
            && !process().parking().is_obstructed()
            && !self.may_keep_locked(locked)
    }
}
