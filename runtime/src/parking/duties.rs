//! The moves that no call of the program prompts: commands, neighbours' asks, `--park-after`, bringing
//! spilled memory back, and the locking of host copies. A thread is started for them when there are any.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use vramkeeper_core::quota::{self, Command, Demand};
use vramkeeper_core::sharing::Ground;
use vramkeeper_core::units::Bytes;
use vramkeeper_core::{log, thread};

use super::card::AnyCard;
use super::stop::Until;
use super::{Obstacle, Parking};
use crate::gate::State;
use crate::process;

impl Parking {
    /// The keeper calls this, and must not wait.
    pub(super) fn attend(&'static self) {
        self.cards().for_each(|card| card.account().set_moving(true));
        if self.calls.fetch_add(1, SeqCst) > 0 {
            return;
        }
        if let Err(error) = thread::spawn("vramkeeper-move", || self.serve()) {
            log!("no thread to move memory on: {error}");
            self.calls.store(0, SeqCst);
            for account in self.cards().map(AnyCard::account) {
                account.command().inspect(|&(stamp, _)| {
                    account.answer_command(stamp, Err("it cannot start a thread"))
                });
                account.set_moving(false);
            }
        }
    }

    fn serve(&self) {
        let _own = process().gate.exempt();
        loop {
            let seen = self.calls.load(SeqCst);
            self.cards().for_each(|card| card.account().set_moving(true));
            quota::unless_exiting(|| {
                catch_unwind(AssertUnwindSafe(|| {
                    self.cards().for_each(|card| self.do_duties(card))
                }))
            });
            self.cards().for_each(|card| card.account().set_moving(false));
            if self.calls.fetch_sub(seen, SeqCst) == seen {
                return;
            }
        }
    }

    fn do_duties(&self, card: &'static dyn AnyCard) {
        let account = card.account();
        if let Some((stamp, command)) = account.command() {
            let outcome = self.obey(card, command);
            account.set_exported(card.totals().exported());
            account.answer_command(stamp, outcome.as_ref().map(drop).map_err(String::as_str));
        }
        // A wake that is under way may give this process a turn, so the ask is read once that is over.
        drop(self.mover.lock());
        if let Some(demand) = account.demand() {
            let _ = self.give_way(card, demand);
        } else if self.is_due_to_park(card, process().activity.observe()) {
            let _ = self.park(card, Bytes::MAX, Until::NextWork);
        } else if let Some(room) = card.take_room_for_spilled() {
            let _ = self.unspill(card, room);
        } else if card.is_due_to_unlock() {
            let _ = self.while_stopped(card, Until::Done, || card.unlock());
        }
        // One step at a time, since every other duty comes first.
        if (self.mover.lock(), card.lock_some()).1 {
            self.calls.fetch_add(1, SeqCst);
        }
    }

    fn obey(&self, card: &'static dyn AnyCard, command: Command) -> Result<(), String> {
        if command == Command::Wake {
            return self.wake_now();
        }
        let was_held = command == Command::Hold && self.is_held.swap(true, SeqCst);
        self.park(card, Bytes::MAX, Until::Done).map(drop).map_err(|obstacle| {
            if command == Command::Hold && !was_held {
                let _mover = self.mover.lock();
                self.is_held.store(false, SeqCst);
                self.settle();
                card.account().ring_own_waiters();
            }
            obstacle.to_string()
        })
    }

    fn give_way(
        &self,
        card: &'static dyn AnyCard,
        Demand { amount, ground }: Demand,
    ) -> Result<(), Obstacle> {
        log!("giving way with {amount}: {ground:?}");
        let account = card.account();
        let is_preempted = matches!(ground, Ground::Borrowed | Ground::LowerPriority)
            && process().gate.state() == State::Open;
        if is_preempted && account.spill_room() >= amount && self.spill(card, amount).is_ok() {
            return Ok(());
        }
        is_preempted.then(|| account.note_preemption());
        self.park(card, amount, if ground == Ground::Idle { Until::Stopped } else { Until::Done })
            .map(|_| card.note_giving_way())
    }

    pub(super) fn is_due_to_park(&self, card: &dyn AnyCard, idle: Duration) -> bool {
        !idle.is_zero()
            && card.totals().movable() > Bytes::ZERO
            && !self.is_obstructed()
            && card.account().sharing_terms().park_after.is_some_and(|after| idle >= after)
    }
}
