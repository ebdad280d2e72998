//! Asks neighbours for their memory, and follows their answers.

use std::thread::sleep;
use std::time::Duration;

use super::waiting::Blocked;
use super::{Request, Step};
use crate::os::now;
use crate::quota::Account;
use crate::quota::admission::Peer;
use crate::quota::neighbour::Neighbour;
use crate::quota::sharing::Survey;
use crate::record::layout::Page;
use crate::record::sharing::{ASKS, Flag};
use crate::sharing::{Ask, Ground, Limit};
use crate::units::Bytes;

/// The longest that a running neighbour gets to answer. It usually takes under a millisecond.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// One that has answered gets this long to stop its work, and then moves at least this fast.
const MOVE_TIMEOUT: Duration = Duration::from_secs(10);
const SLOWEST_MOVE_PER_SECOND: Bytes = Bytes::mib(100);

/// A neighbour that has given nothing is not counted on for this long.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(1);

pub struct Asked {
    neighbour: Neighbour,
    id: u64,
    since: Duration,
    held: Bytes,
    goal: Bytes,
    /// Its keeper has seen the ask once it has made this round.
    round: u32,
}

#[derive(PartialEq, Eq)]
enum Answer {
    Awaited,
    Gave(Bytes),
}

impl Asked {
    fn all(survey: Survey, asks: &[Ask]) -> Vec<Asked> {
        let Survey { snapshot, neighbours } = survey;
        let asked = neighbours.into_iter().zip(&snapshot.processes).enumerate().filter_map(
            |(index, ((neighbour, _), process))| {
                let amount: Bytes =
                    asks.iter().filter(|ask| ask.process == index).map(|ask| ask.amount).sum();
                let (id, held) = (process.id, process.held);
                (amount > Bytes::ZERO).then(|| Asked {
                    neighbour,
                    id,
                    since: now(),
                    held,
                    goal: held - amount,
                    round: 0,
                })
            },
        );
        asked.collect()
    }

    /// Call it once the ask is published.
    fn begin(&mut self) {
        let _ = self.neighbour.read();
        self.round = self.neighbour.next_round();
        self.neighbour.ring();
    }

    fn answer(&mut self) -> Answer {
        if !self.neighbour.read().unwrap_or(false) {
            return Answer::Gave(self.held);
        }
        let (has_seen, waited) =
            (self.neighbour.has_made(self.round), now().saturating_sub(self.since));
        let slowest = MOVE_TIMEOUT + Duration::from_secs(self.held.0 / SLOWEST_MOVE_PER_SECOND.0);
        let is_awaited = self.neighbour.stake().held() > self.goal
            && self.neighbour.page().is_some_and(|page| {
                let is_moving = page.sharing.has(Flag::Moving) && waited < slowest;
                (is_moving || (!has_seen && waited < ANSWER_TIMEOUT))
                    && self.neighbour.is_running(&page)
            });
        if is_awaited {
            // A busy keeper misses the ring.
            (!has_seen).then(|| self.neighbour.ring());
            return Answer::Awaited;
        }
        // It may have finished since the first look.
        let is_live = self.neighbour.read().unwrap_or(false);
        Answer::Gave(if is_live { self.held - self.neighbour.stake().held() } else { self.held })
    }
}

fn pause_after(since: Duration) -> Duration {
    (now().saturating_sub(since) / 8).clamp(Duration::from_micros(100), Duration::from_millis(5))
}

impl Blocked {
    /// Takes the answers that have come, and says how much they brought.
    fn take_answers(&mut self, to_moves: bool) -> Bytes {
        let (mut given, refusers) = (Bytes::ZERO, &mut self.refusers);
        self.asked.retain_mut(|asked| {
            let Answer::Gave(amount) = asked.answer() else { return true };
            given += amount;
            if amount == Bytes::ZERO {
                let before = refusers.extract_if(.., |(id, ..)| *id == asked.id).next();
                let moves = before.map_or(0, |(_, moves, _)| moves) + u32::from(to_moves);
                refusers.push((asked.id, moves, now()));
            }
            false
        });
        given
    }

    /// A neighbour that is seen only through its record file may have idle memory that the file does
    /// not show yet. Only asking it tells.
    pub fn ask_of_laggards(&self, survey: &Survey, limit: Limit, amount: Bytes) -> Vec<Ask> {
        let all = survey.neighbours.iter().zip(&survey.snapshot.processes).enumerate();
        let laggards = all.filter(|(_, ((neighbour, page), process))| {
            let lags =
                |page: &Page| page.head.releasing.get() > 0 && !page.sharing.has(Flag::Moving);
            process.is_under(limit)
                && process.held > process.overhead
                && !self.refusers.iter().any(|(id, ..)| *id == process.id)
                && page.as_deref().is_some_and(|page| lags(page) && neighbour.is_running(page))
        });
        laggards.map(|(process, _)| Ask { process, amount, ground: Ground::Spare }).collect()
    }

    /// A neighbour is asked twice to move, since it may have been in the middle of another move.
    pub fn leave_out_refusers(&mut self, survey: &mut Survey) {
        self.refusers.retain(|(.., when)| now() < *when + REFUSAL_LIFETIME);
        for &(id, moves, _) in &self.refusers {
            for process in survey.snapshot.processes.iter_mut().filter(|it| it.id == id) {
                process.spare = Bytes::ZERO;
                process.movable = if moves < 2 { process.movable } else { Bytes::ZERO };
            }
        }
    }
}

impl Request<'_> {
    /// Asks for idle pool memory, in the way that every release answers. Says whether any came.
    pub(super) fn ask_for_spare(&mut self, survey: Survey, asks: &[Ask]) -> bool {
        let _wanting = Wanting::new(self.account, asks.iter().map(|ask| ask.amount).sum());
        let (blocked, began, mut given) = (self.blocked(), now(), Bytes::ZERO);
        blocked.asked = Asked::all(survey, asks);
        blocked.asked.iter_mut().for_each(Asked::begin);
        while !blocked.asked.is_empty() && now() < began + ANSWER_TIMEOUT {
            sleep(pause_after(began));
            given += blocked.take_answers(false);
        }
        let silent: Vec<_> = blocked.asked.drain(..).map(|asked| (asked.id, 0, now())).collect();
        blocked.refusers.extend(silent);
        given > Bytes::ZERO
    }

    pub(super) fn ask_to_move(&mut self, survey: Survey, asks: &[Ask]) -> Step {
        let mut asked = Asked::all(survey, &asks[..asks.len().min(ASKS)]);
        self.publish_asks(asked.iter().map(|asked| (asked.id, asked.goal)).collect());
        asked.iter_mut().for_each(Asked::begin);
        let blocked = self.blocked();
        blocked.moving_since.get_or_insert_with(now);
        (blocked.asked, blocked.has_asked) = (asked, true);
        Step::Pause(pause_after(now()))
    }

    /// Whether neighbours are moving memory for it at this moment.
    pub fn is_collecting(&self) -> bool {
        self.blocked.as_ref().is_some_and(|blocked| !blocked.asked.is_empty())
    }

    /// The room that there is now, of what they are making.
    pub fn room_so_far(&self) -> Bytes {
        self.account.free_room(&self.account.survey())
    }

    /// Nothing once all who were asked to move have answered.
    pub(super) fn await_moves(&mut self) -> Option<Step> {
        let blocked = self.blocked.as_mut().filter(|blocked| !blocked.asked.is_empty())?;
        let given = blocked.take_answers(true);
        blocked.taken += given;
        let pause = blocked.asked.first().map(|asked| Step::Pause(pause_after(asked.since)));
        if given > Bytes::ZERO {
            self.full_card.iter_mut().for_each(|full| full.note_progress());
        }
        if pause.is_none() {
            self.publish_asks(Vec::new());
        }
        pause
    }
}

/// Shows in our record that we want idle memory, for as long as it lives.
struct Wanting<'a>(&'a Account);

impl Wanting<'_> {
    fn new(account: &Account, wanted: Bytes) -> Wanting<'_> {
        let mut state = account.state.lock();
        state.requests += 1;
        account.page().head.wanting.add(wanted.0.min(1 << 48));
        account.push(&mut state);
        Wanting(account)
    }
}

impl Drop for Wanting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.requests -= 1;
        if state.requests == 0 {
            self.0.page().head.wanting.set(0);
            self.0.push(&mut state);
        }
    }
}
