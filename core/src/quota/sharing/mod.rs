//! An account's part in sharing its card: the memory that is away from the card, and turns.

mod demand;
mod grants;
mod survey;
mod terms;

use std::time::Duration;

pub use self::demand::{Command, Demand};
pub(super) use self::grants::Grants;
pub(super) use self::survey::Survey;
pub use self::terms::SharingTerms;
use super::Account;
use super::state::AccountState;
use crate::gpu::Kind;
use crate::host_ram;
use crate::os::now;
use crate::record::State;
use crate::record::counters::KINDS;
use crate::record::sharing::Flag;
use crate::sharing::Limit;
use crate::units::Bytes;

/// A turn lasts this many times as long as making room for it took, within these bounds.
const TURN_FACTOR: u32 = 20;
const SHORTEST_TURN: Duration = Duration::from_secs(2);
const LONGEST_TURN: Duration = Duration::from_secs(300);

/// A turn ends early after this much idleness, or an eighth of the turn if that is more.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// What can move an account's memory. The runtime provides it.
pub trait Mover: Send + Sync {
    /// The driver's own figure, if it can be had.
    fn free_on_card(&self) -> Option<Bytes>;

    /// Runs `wait` so that the process can be parked meanwhile. It is awake again on return.
    fn while_waiting(&self, wait: &dyn Fn());

    /// Whether the card's kernels can run on memory in host RAM.
    fn can_spill(&self) -> bool;

    /// Spills this much of what is on the card, before it returns.
    fn spill(&self, amount: Bytes) -> bool;

    fn is_capturing(&self) -> bool;

    /// There is a [`Command`] or a [`Demand`]. The keeper calls it, so it must not wait.
    fn attend(&self);

    /// The keeper calls it whenever it runs. It gives the longest time until the next call.
    fn glance(&self) -> Duration;
}

#[derive(Default)]
pub(super) struct SharingState {
    pub terms: SharingTerms,
    pub parked: Bytes,
    pub spilled: Bytes,
    /// Whether the program's next work has to wake it first.
    pub is_parked: bool,
    /// Callers charge and release whole sizes. This is how much of what they are about to release is
    /// not on the card, and so is not charged.
    pub uncharged: [Bytes; KINDS],
    turn_length: Duration,
    /// It does not wake before this.
    pub held_off_until: Duration,
    hold_off: Duration,
    /// When it last woke, and how long that took.
    woke: (Duration, Duration),
}

impl Account {
    /// Lets commands and neighbours have this account's memory moved.
    pub fn attach(&self, mover: &'static dyn Mover) {
        self.mover.set(mover);
        self.page().sharing.set(Flag::CanMove, true);
        super::keeper::request_sample();
    }

    pub(super) fn mover(&self) -> Option<&'static dyn Mover> {
        self.mover.get().copied()
    }

    pub fn sharing_terms(&self) -> SharingTerms {
        self.state.lock().sharing.terms
    }

    /// Whether any option is set under which its memory may move by itself.
    #[inline]
    pub fn shares_card(&self) -> bool {
        self.shares_card.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// How much of the charge could be moved now, idle pool memory included.
    pub fn set_movable(&self, size: Bytes) {
        self.page().sharing.movable.set(size.0);
    }

    /// Memory that was away from the card has been destroyed. Its holder is about to release the charge
    /// for it, as for any other.
    pub fn dropped_while_away(&self, kind: Kind, size: Bytes) {
        self.state.lock().sharing.uncharged[kind as usize] += size;
    }

    /// How much more may be spilled. Spilled memory is page-locked, so the pinned quota covers it.
    pub fn spill_room(&self) -> Bytes {
        let allowed = {
            let sharing = &self.state.lock().sharing;
            sharing.terms.spill - sharing.spilled
        };
        if allowed == Bytes::ZERO || !self.mover().is_some_and(Mover::can_spill) {
            return Bytes::ZERO;
        }
        allowed.min(self.room(Kind::Pinned).unwrap_or(Bytes::MAX)).min(host_ram::available().size)
    }

    /// What a process that may spill leaves free, for the overhead that cannot be foreseen or spilled.
    pub fn spill_margin(&self) -> Bytes {
        Bytes(self.charged(Kind::Overhead).0 / 2).min(Bytes::mib(512))
    }

    /// What it could take without anybody giving way. It is nothing while anybody waits for memory.
    pub fn room_to_spare(&self) -> Bytes {
        let survey = self.survey();
        if survey.snapshot.processes.iter().any(|process| process.waiter.is_some()) {
            return Bytes::ZERO;
        }
        self.free_room(&survey) - self.spill_margin()
    }

    /// What nobody holds of the card and of each of its limits.
    pub(super) fn free_room(&self, survey: &Survey) -> Bytes {
        let free = self.free_on_card(survey);
        let state = self.state.lock();
        let shared = state.shares.iter().enumerate();
        let shared = shared.filter_map(|(index, share)| {
            Some(share.limit? - survey.held_under(Limit::Shared(index)))
        });
        let own = state.process_limit.map(|limit| limit - state.held);
        shared.chain(own).fold(free, Bytes::min)
    }

    /// Whether the program's next work has to wake it first.
    pub fn set_is_parked(&self, is_parked: bool) {
        let mut state = self.state.lock();
        state.sharing.is_parked = is_parked;
        self.publish_state(&mut state);
    }

    /// Publishes why a move was given up, or that the last one was not.
    pub fn set_move_failure(&self, cause: Option<&str>) {
        self.page().sharing.failure.set(cause.unwrap_or_default());
    }

    /// What other processes have open, and what therefore cannot move.
    pub fn set_exported(&self, size: Bytes) {
        self.page().sharing.exported.set(size.0);
    }

    /// It has woken, and bringing its memory back took this long.
    pub fn note_wake(&self, moving: Duration) {
        self.state.lock().sharing.woke = (now(), moving);
    }

    /// It has been parked while busy. If that keeps happening soon after it wakes, it waits longer each
    /// time, so that it does not spend its time moving.
    pub fn note_preemption(&self) {
        let sharing = &mut self.state.lock().sharing;
        let (woke, moving) = sharing.woke;
        let turn = SHORTEST_TURN.max(moving * TURN_FACTOR);
        let was_brief = !woke.is_zero() && now() < woke + turn;
        let longer = (sharing.hold_off * 2).max(Duration::from_millis(250)).max(moving * 2);
        sharing.hold_off = if was_brief { longer.min(turn) } else { Duration::ZERO };
        sharing.held_off_until = now() + sharing.hold_off;
    }

    /// Starts a turn, or lengthens the one that is running, for a move that took this long.
    pub(super) fn extend_turn(&self, state: &mut AccountState, moving: Duration) {
        let (turn_ends, now) = (&self.page().sharing.turn_ends, now());
        let Some(end) = turn_ends.get() else { return };
        let length = &mut state.sharing.turn_length;
        let began = if end > now { end.saturating_sub(*length) } else { now };
        let earned = if end > now { *length } else { Duration::ZERO } + moving * TURN_FACTOR;
        *length = earned.clamp(SHORTEST_TURN, LONGEST_TURN);
        turn_ends.set(Some((began + *length).max(now + SHORTEST_TURN / 2)));
    }

    pub(super) fn end_turn(&self) {
        let turn_ends = &self.page().sharing.turn_ends;
        turn_ends.set(turn_ends.get().map(|end| end.min(now())));
    }

    /// Says whether that has ended a turn.
    pub(super) fn end_turn_if_idle(&self, state: &AccountState, idle: Duration) -> bool {
        let ends = self.page().sharing.turn_ends.get().is_some_and(|end| end > now())
            && idle >= SHORTEST_PAUSE.max(state.sharing.turn_length / 8);
        ends.then(|| self.end_turn());
        ends
    }

    pub(super) fn publish_state(&self, state: &mut AccountState) {
        let shown = match &self.page().parking.state {
            _ if !state.waiters.is_empty() => State::Waiting,
            _ if state.sharing.is_parked => State::Parked,
            before if before.get() == State::Idle as u64 => State::Idle,
            _ => State::Running,
        };
        self.page().parking.state.set(shown as u64);
        self.push(state);
    }
}
