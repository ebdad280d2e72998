//! Parking: moving the process's GPU memory to host RAM, and back when it works again.
//!
//! The gate is the whole process's, so one move happens at a time, on whichever card. A thread of ours
//! parks, at a command or a neighbour's ask. The program's own thread wakes, at its next work.

mod card;
mod duties;
mod obstacle;
mod stop;
mod swapping;
mod wake;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use vramkeeper_core::lazy::List;
use vramkeeper_core::lock::{Mutex, rank};
use vramkeeper_core::{log, os};

pub(crate) use self::card::AnyCard;
pub use self::obstacle::Obstacle;
pub(crate) use self::swapping::Swapping;
use self::wake::Waking;
use crate::gate::State;
use crate::process;

/// After failures in a row, the pause before the next try doubles up to this many times.
const MOST_DOUBLINGS: u32 = 5;

#[derive(Default)]
pub struct Parking {
    cards: List<&'static dyn AnyCard>,
    /// Held for each move. It keeps the wake that is waiting for room.
    mover: Mutex<Option<Waking>, rank::Mover>,
    /// The program's work waits for `vramkeeper wake`.
    is_held: AtomicBool,
    /// How many of the program's threads wait, outside the gate, for a wake or for room.
    sleepers: AtomicU32,
    /// How often the keeper has found something to do, since our thread last looked.
    calls: AtomicU32,
    /// Until then nothing moves by itself, in nanoseconds; and the failures in a row that led to that.
    obstructed_until: AtomicU64,
    failures: AtomicU32,
    has_told_of_waiting: AtomicBool,
}

/// Counts the calling thread among the sleepers for as long as it lives.
struct Sleeper<'a>(&'a Parking);

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        self.0.sleepers.fetch_sub(1, SeqCst);
    }
}

impl Parking {
    pub(crate) fn add(&self, card: &'static dyn AnyCard) {
        self.cards.push(card);
    }

    fn cards(&self) -> impl Iterator<Item = &'static dyn AnyCard> + Clone {
        self.cards.iter().copied()
    }

    pub fn has_sleepers(&self) -> bool {
        self.sleepers.load(SeqCst) > 0
    }

    fn sleeper(&self) -> Sleeper<'_> {
        self.sleepers.fetch_add(1, SeqCst);
        Sleeper(self)
    }

    /// An exit does not wait for `vramkeeper wake`, since nobody is left to hear it.
    fn is_held(&self) -> bool {
        self.is_held.load(SeqCst) && !vramkeeper_core::quota::is_exiting()
    }

    /// Makes the gate and the records show where the memory is. The caller holds `mover`.
    fn settle(&self) {
        let is_held = self.is_held();
        let is_parked = is_held || self.cards().any(|card| card.totals().is_away());
        self.cards()
            .for_each(|card| card.account().set_is_parked(is_held || card.totals().is_away()));
        process().gate.set(if is_parked { State::Parked } else { State::Open });
    }

    fn is_obstructed(&self) -> bool {
        (os::now().as_nanos() as u64) < self.obstructed_until.load(Relaxed)
    }

    /// Publishes how a move has ended. After a failure, neighbours do not count on us for a while.
    fn note_outcome(&self, card: &dyn AnyCard, failure: Option<&Obstacle>) {
        let pause = match failure {
            Some(Obstacle::NotWanted) => return,
            Some(obstacle) => {
                log!("gave up moving memory: {obstacle}");
                obstacle.pause() * (1 << self.failures.fetch_add(1, Relaxed).min(MOST_DOUBLINGS))
            }
            None => (self.failures.store(0, Relaxed), Duration::ZERO).1,
        };
        self.obstructed_until.store((os::now() + pause).as_nanos() as u64, Relaxed);
        card.account().set_move_failure(failure.map(ToString::to_string).as_deref());
        self.cards().for_each(|card| card.publish_movable());
    }
}
