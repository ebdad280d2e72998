//! Stops the program's GPU work, and takes memory off the card meanwhile.

use std::time::{Duration, Instant};

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::log;
use vramkeeper_core::pool::PAGE;
use vramkeeper_core::quota::{self, Reservation};
use vramkeeper_core::units::Bytes;

use super::card::AnyCard;
use super::{Obstacle, Parking};
use crate::gate::State;
use crate::physical::Selection;
use crate::{direct_access, process};

/// How long the calls inside the gate and the device get to finish. They may be waiting for a thread
/// that the closed gate holds up.
const PATIENCE: Duration = Duration::from_secs(4);

/// A capture usually ends within milliseconds. The gate stays open while we wait for that.
const CAPTURE_PATIENCE: Duration = Duration::from_secs(1);

/// When a park is no longer wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Done,
    /// The process is idle, and must still be so once the gate has closed.
    Stopped,
    /// The same, and the park is dropped halfway if the program wants to work.
    NextWork,
}

impl Parking {
    /// Parks at least `amount`, or all that can move. Says how much has left the card, idle pool memory
    /// apart.
    pub(super) fn park(
        &self,
        card: &'static dyn AnyCard,
        amount: Bytes,
        until: Until,
    ) -> Result<Bytes, Obstacle> {
        let began = Instant::now();
        let is_wanted = || {
            !quota::is_exiting() && (until != Until::NextWork || process().activity.is_still_idle())
        };
        let parked = self.while_stopped(card, until, || {
            let amount = amount - card.drop_idle_memory();
            card.park(Selection::AtLeast(amount), &is_wanted, None).inspect_err(|_| undo(card))
        })?;
        if parked > Bytes::ZERO {
            card.account().count_park();
            log!("parked {parked} in {:?}", began.elapsed());
        }
        Ok(parked)
    }

    /// Puts `amount` of what is on the card in host RAM, where the program goes on using it.
    pub(super) fn spill(&self, card: &'static dyn AnyCard, amount: Bytes) -> Result<(), Obstacle> {
        let amount = amount.round_up(PAGE);
        self.while_stopped(card, Until::Done, || {
            let amount = amount - card.drop_idle_memory();
            relocate(card, Selection::AtLeast(amount), card.account().set_aside(), amount)
        })
    }

    /// Brings back spilled memory that fits in `room`.
    pub(super) fn unspill(&self, card: &'static dyn AnyCard, room: Bytes) -> Result<(), Obstacle> {
        let room = room.min(card.totals().spilled());
        let Some(reservation) = card.account().try_reserve(Kind::Device, room) else {
            return Ok(());
        };
        self.while_stopped(card, Until::Done, || {
            card.drop_idle_memory();
            relocate(card, Selection::Spilled(room), reservation, Bytes::ZERO)
        })
    }

    /// Runs `work` with the gate closed and every device idle.
    pub(super) fn while_stopped<T>(
        &self,
        card: &dyn AnyCard,
        until: Until,
        work: impl FnOnce() -> Result<T, Obstacle>,
    ) -> Result<T, Obstacle> {
        /// Opens the gate again, whatever happens.
        struct Reopen<'a>(&'a Parking);
        impl Drop for Reopen<'_> {
            fn drop(&mut self) {
                self.0.settle();
            }
        }
        let _mover = self.mover.lock();
        let _no_keeper = quota::pause_reclaim();
        let _reopen = Reopen(self);
        let outcome = self.stop(until).and_then(|()| work());
        self.note_outcome(card, outcome.as_ref().err());
        outcome
    }

    fn stop(&self, until: Until) -> Result<(), Obstacle> {
        let (process, began) = (process(), Instant::now());
        let (gate, before) = (&process.gate, process.gate.state());
        let is_capturing = || process.vendors().any(|vendor| vendor.is_capturing());
        lasting_obstacle()?;
        let deadline = loop {
            if !is_capturing() {
                let deadline = Instant::now() + PATIENCE;
                gate.set(State::Closed);
                if !gate.empties_by(deadline) {
                    return Err(Obstacle::CallInside);
                }
                if !is_capturing() {
                    break deadline;
                }
                gate.set(before);
            }
            if began.elapsed() > CAPTURE_PATIENCE {
                return Err(Obstacle::Capture);
            }
            std::thread::sleep(Duration::from_micros(500));
        };
        if until != Until::Done && !process.activity.is_still_idle() {
            return Err(Obstacle::NotWanted);
        }
        // In slices, so that an exit is not held up.
        let slice =
            || deadline.saturating_duration_since(Instant::now()).min(Duration::from_millis(500));
        while !process.vendors().all(|vendor| vendor.ends_within(slice())) {
            match slice() {
                _ if quota::is_exiting() => return Err(Obstacle::NotWanted),
                Duration::ZERO => return Err(Obstacle::DeviceBusy),
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        lasting_obstacle()
    }
}

/// What keeps all of the process's memory in place, whatever it is doing.
pub(super) fn lasting_obstacle() -> Result<(), Obstacle> {
    let process = process();
    let library = || process.vendors().find_map(|vendor| vendor.ungated_library());
    let ungated =
        || library().map(Some).or(process.gate.has_gap().then_some(None)).map(Obstacle::Ungated);
    direct_access::open_device().map(Obstacle::DirectAccess).or_else(ungated).map_or(Ok(()), Err)
}

/// Parks memory and wakes it at once, with `on_host` of it spilled. It keeps its room throughout. If the
/// second half fails, the program's next work wakes it.
fn relocate(
    card: &'static dyn AnyCard,
    selection: Selection,
    mut room: Reservation<'_>,
    on_host: Bytes,
) -> Result<(), Obstacle> {
    if card.totals().is_away() {
        return Err(Obstacle::NotWanted);
    }
    let spilled = card.totals().spilled();
    card.park(selection, &|| !quota::is_exiting(), Some((&mut room, on_host)))
        .inspect_err(|_| undo(card))?;
    // A handle that was partly spilled has left as a whole.
    let spilled_before =
        if on_host > Bytes::ZERO { spilled - card.totals().spilled() } else { Bytes::ZERO };
    card.wake(room, on_host + spilled_before)
}

/// A failure while handles were being released has left some of them parked. They come back now if their
/// room is still there, and otherwise at the program's next work.
fn undo(card: &'static dyn AnyCard) {
    let room = card
        .totals()
        .is_away()
        .then(|| card.account().try_reserve_for_wake(card.totals().parked()));
    let _ = room.flatten().map(|room| card.wake(room, Bytes::ZERO));
}
