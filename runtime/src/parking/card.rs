//! A card as parking sees it, whatever its vendor, and as its account does.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::os;
use vramkeeper_core::quota::{Account, Mover, Reservation};
use vramkeeper_core::units::Bytes;

use super::Obstacle;
use crate::gate::State;
use crate::physical::{Selection, Totals};
use crate::{Card, Driver, process};

/// How often the keeper looks whether the process is idle: while it is busy and while it is idle,
/// without options for sharing and with them.
const GLANCES: [[Duration; 2]; 2] = [
    [Duration::from_millis(250), Duration::from_secs(1)],
    [Duration::from_millis(50), Duration::from_millis(200)],
];

/// Looking for what keeps memory in place reads all of the process's descriptors and mappings.
const OBSTACLE_SECONDS: u64 = 10;

pub(crate) trait AnyCard: Mover {
    fn account(&self) -> &'static Account;
    fn totals(&self) -> &Totals;
    fn publish_movable(&self);
    fn has_context(&self) -> bool;
    fn is_shut_down(&self, fault: Fault) -> bool;

    /// Says by how much that has lowered the charge.
    fn drop_idle_memory(&self) -> Bytes;

    /// Says how much has left the card.
    fn park(
        &'static self,
        selection: Selection,
        is_wanted: &(dyn Fn() -> bool + Sync),
        keep: Option<(&mut Reservation<'_>, Bytes)>,
    ) -> Result<Bytes, Obstacle>;

    fn wake(&'static self, room: Reservation<'_>, on_host: Bytes) -> Result<(), Obstacle>;

    /// Brings back a part, if one fits in `room` and needs only the device to copy it.
    fn wake_part(&'static self, room: Bytes) -> bool;

    // See `swapping`.
    fn note_giving_way(&self);
    fn lock_some(&self) -> bool;
    fn is_due_to_unlock(&self) -> bool;
    fn unlock(&self) -> Result<(), Obstacle>;

    /// The room for spilled memory, if there has been some for a while.
    fn take_room_for_spilled(&self) -> Option<Bytes>;
}

impl<D: Driver> AnyCard for Card<D> {
    fn account(&self) -> &'static Account {
        self.opened_account().expect("a card is added once it has an account")
    }

    fn totals(&self) -> &Totals {
        &self.totals
    }

    fn publish_movable(&self) {
        let can_move = !process().parking().is_obstructed();
        AnyCard::account(self).set_movable(if can_move {
            self.totals.movable()
        } else {
            Bytes::ZERO
        });
    }

    fn has_context(&self) -> bool {
        self.contexts().next().is_some()
    }

    fn is_shut_down(&self, fault: Fault) -> bool {
        D::is_shut_down(fault)
    }

    fn drop_idle_memory(&self) -> Bytes {
        let account = AnyCard::account(self);
        let before = account.kept();
        D::vendor().deferred.tick();
        account.give_back(false, Bytes::MAX);
        before - account.kept()
    }

    fn park(
        &'static self,
        selection: Selection,
        is_wanted: &(dyn Fn() -> bool + Sync),
        keep: Option<(&mut Reservation<'_>, Bytes)>,
    ) -> Result<Bytes, Obstacle> {
        D::vendor().physical.park(self, selection, is_wanted, keep)
    }

    fn wake(&'static self, room: Reservation<'_>, on_host: Bytes) -> Result<(), Obstacle> {
        self.note_move(self.totals.parked());
        D::vendor().physical.wake(self, room, on_host)
    }

    fn wake_part(&'static self, room: Bytes) -> bool {
        D::vendor().physical.wake_part(self, room)
    }

    fn note_giving_way(&self) {
        Card::note_giving_way(self);
    }

    fn lock_some(&self) -> bool {
        Card::lock_some(self)
    }

    fn is_due_to_unlock(&self) -> bool {
        Card::is_due_to_unlock(self)
    }

    fn unlock(&self) -> Result<(), Obstacle> {
        Ok(D::vendor().physical.unlock_copies(self, true)?)
    }

    fn take_room_for_spilled(&self) -> Option<Bytes> {
        self.had_room.swap(false, Relaxed).then(|| self.room_for_spilled()).flatten()
    }
}

impl<D: Driver> Card<D> {
    pub(crate) fn publish_totals(&'static self) {
        self.account().set_parked(self.totals.parked());
        self.account().set_spilled(self.totals.spilled());
        self.publish_movable();
    }

    /// The keeper's tick. Neighbours must not count on memory that cannot move.
    pub(crate) fn review_obstacles(&'static self) {
        let (parking, seconds) = (process().parking(), os::now().as_secs());
        let is_due = self.account().shares_card()
            && seconds.is_multiple_of(OBSTACLE_SECONDS)
            && !parking.is_obstructed();
        if let Some(obstacle) = is_due.then(super::stop::lasting_obstacle).and_then(Result::err) {
            parking.note_outcome(self, Some(&obstacle));
        }
    }

    /// The keeper's tick. Room that is there twice in a row is not just a gap between two allocations.
    pub(crate) fn review_spilled(&'static self) {
        match self.room_for_spilled() {
            Some(_) if self.had_room.swap(true, Relaxed) => process().parking().attend(),
            Some(_) => {}
            None => self.had_room.store(false, Relaxed),
        }
    }

    /// The keeper's tick.
    pub(crate) fn review_locked(&'static self) {
        self.is_due_to_unlock().then(|| process().parking().attend());
    }

    fn room_for_spilled(&self) -> Option<Bytes> {
        let process = process();
        let may_move = self.totals.spilled() > Bytes::ZERO
            && process.gate.state() == State::Open
            && !process.parking().is_obstructed();
        let least = may_move.then(|| D::vendor().physical.smallest_spilled(self))??;
        Some(AnyCard::account(self).room_to_spare()).filter(|room| *room >= least)
    }
}

impl<D: Driver> Mover for Card<D> {
    fn free_on_card(&self) -> Option<Bytes> {
        self.contexts().find_map(|context| context.run(|| Ok(D::free_memory()))?.ok()?)
    }

    fn while_waiting(&self, wait: &dyn Fn()) {
        let _sleeper = process().parking().sleeper();
        process().gate.step_out(wait);
    }

    fn can_spill(&self) -> bool {
        D::can_spill(self)
    }

    fn spill(&self, amount: Bytes) -> bool {
        let (process, card) = (process(), self.lasting());
        let before = AnyCard::account(self).kept();
        let spill = || {
            let _own = process.gate.exempt();
            vramkeeper_core::thread::with_signals_blocked(|| process.parking().spill(card, amount))
        };
        // A capture of this very thread cannot end while we wait for it.
        !D::is_capturing()
            && process.gate.step_out(spill).is_ok()
            && AnyCard::account(self).kept() < before
    }

    fn is_capturing(&self) -> bool {
        D::is_capturing()
    }

    fn attend(&self) {
        process().parking().attend();
    }

    fn glance(&self) -> Duration {
        let (process, account) = (process(), AnyCard::account(self));
        let (parking, _own) = (process.parking(), process.gate.exempt());
        let idle = process.activity.observe();
        account.idle_for(idle);
        self.publish_movable();
        if account.shares_card()
            && parking.calls.load(SeqCst) == 0
            && parking.is_due_to_park(self, idle)
        {
            parking.attend();
        }
        // The program has freed all that was parked.
        if process.gate.state() == State::Parked
            && !parking.is_held()
            && !self.totals.is_away()
            && let Some(_mover) = parking.mover.try_lock().filter(|waking| waking.is_none())
        {
            parking.settle();
        }
        let is_calm = !idle.is_zero() || parking.has_sleepers();
        GLANCES[usize::from(account.shares_card())][usize::from(is_calm)]
    }
}
