//! Brings parked memory back, as soon as there is room for it.
//!
//! The threads that the gate holds up do this themselves, a step at a time, and hold no lock between
//! steps. So it also works from a library's constructor and during an exit, and signals still arrive.
//!
//! A wake takes no room until there is enough, with one exception. While neighbours are parking for it,
//! page-locked copies come back as their room appears. If the rest then fails to appear, the process is
//! as one that was parked in part, and gives way to those ahead of it in the queue.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::quota::{self, Account, Poll, Purpose, Request};
use vramkeeper_core::units::Bytes;
use vramkeeper_core::{log, say, thread};

use super::card::AnyCard;
use super::{Obstacle, Parking};

/// How often a thread looks again if nobody rings it.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);

/// How often it looks for more room while a neighbour is parking for it.
const BETWEEN_PARTS: Duration = Duration::from_micros(500);

/// A wait is only worth a line once it has lasted this long.
const WORTH_TELLING: Duration = Duration::from_millis(300);

/// How long `vramkeeper wake` waits for room that nobody is making.
const COMMAND_PATIENCE: Duration = Duration::from_secs(2);

/// A wake that has begun.
pub struct Waking {
    began: Instant,
    /// The card that is next, and the request for its room.
    request: Option<(&'static Account, Request<'static>)>,
    /// These show the other cards' memory as of no use meanwhile.
    stalls: Vec<Request<'static>>,
    /// The thread that polled last, when it did, and when the next poll is due.
    polled: (libc::pthread_t, Instant, Instant),
    /// The time that the parts which came back early have taken.
    moving: Duration,
    failures: u32,
}

enum Progress {
    Awake,
    /// What is left has no context to be woken in, or its device has failed for good.
    Impossible(Obstacle),
    Sleep(&'static Account, Duration),
}

impl Parking {
    /// False if some memory cannot come back, and the call should go on without it.
    pub fn await_wake(&self) -> bool {
        let _sleeper = self.sleeper();
        loop {
            match thread::with_signals_blocked(|| self.step()) {
                Progress::Awake => return true,
                Progress::Impossible(_) => return false,
                Progress::Sleep(account, pause) => account.sleep_in_queue(pause),
            }
        }
    }

    /// `vramkeeper wake`.
    pub(super) fn wake_now(&self) -> Result<(), String> {
        self.is_held.store(false, SeqCst);
        let mut stuck_since = None;
        loop {
            let (account, pause) = match self.step() {
                Progress::Awake => return Ok(()),
                Progress::Impossible(obstacle) => return Err(obstacle.to_string()),
                Progress::Sleep(account, pause) => (account, pause),
            };
            let mut waking = self.mover.lock();
            let is_stuck = waking.as_ref().is_some_and(|it| {
                it.failures > 0 || it.request.as_ref().is_some_and(|(_, it)| it.is_stuck())
            });
            stuck_since = is_stuck.then(|| stuck_since.unwrap_or_else(Instant::now));
            if quota::is_exiting()
                || stuck_since.is_some_and(|since| since.elapsed() > COMMAND_PATIENCE)
            {
                let failure = waking
                    .as_ref()
                    .filter(|it| it.failures > 0)
                    .and(account.snapshot().move_failure);
                waking.take_if(|_| !self.has_sleepers());
                let parked = account.snapshot().parked;
                return Err(failure.unwrap_or_else(|| {
                    format!("there is no room for its {parked}; its GPU work waits until there is")
                }));
            }
            drop(waking);
            account.sleep_in_queue(pause.min(LONGEST_SLEEP));
        }
    }

    fn step(&self) -> Progress {
        let mut state = self.mover.lock();
        let Some(first) = self.cards().next() else { return (self.settle(), Progress::Awake).1 };
        if self.is_held() {
            *state = None;
            self.tell_once(|| {
                "this process is parked, and its GPU work waits for `vramkeeper wake`".into()
            });
            return Progress::Sleep(first.account(), LONGEST_SLEEP);
        }
        let now = Instant::now();
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        let waking = state.get_or_insert(Waking {
            began: now,
            request: None,
            stalls: Vec::new(),
            polled: (thread, now, now),
            moving: Duration::ZERO,
            failures: 0,
        });
        // One thread polls for all. Another takes over if that one has gone.
        if let (Some((account, _)), (poller, _, due)) = (&waking.request, waking.polled)
            && poller != thread
            && now < due + LONGEST_SLEEP
            && account.snapshot().parked > Bytes::ZERO
        {
            return Progress::Sleep(account, LONGEST_SLEEP);
        }
        let mut left_out = None;
        for card in self.cards().filter(|card| card.totals().is_away()) {
            match self.wake_card(card, waking) {
                Progress::Awake => {}
                Progress::Impossible(obstacle) => left_out = Some(obstacle),
                Progress::Sleep(account, pause) => {
                    waking.polled = (thread, Instant::now(), Instant::now() + pause);
                    if waking.stalls.is_empty() {
                        let others = self
                            .cards()
                            .map(AnyCard::account)
                            .filter(|other| !std::ptr::eq(*other, account));
                        waking.stalls = others.map(Account::stall).collect();
                    }
                    return Progress::Sleep(account, pause);
                }
            }
        }
        let ended = state.take();
        self.settle();
        drop(ended);
        self.cards().for_each(|card| card.account().ring_own_waiters());
        left_out.map_or(Progress::Awake, Progress::Impossible)
    }

    fn wake_card(&self, card: &'static dyn AnyCard, waking: &mut Waking) -> Progress {
        let account = card.account();
        if !card.has_context() {
            return Progress::Impossible(Obstacle::NoContext);
        }
        waking.request.take_if(|(other, _)| !std::ptr::eq(*other, account));
        match &mut waking.request {
            Some((_, request)) => request.note_pause(waking.polled.1.elapsed()),
            None => {
                waking.stalls.clear();
                // What the program has freed meanwhile need not come back.
                card.drop_idle_memory();
            }
        }
        let (_, request) = waking.request.get_or_insert_with(|| {
            let mut request = account.request(Kind::Device, Purpose::Wake);
            let size = card.totals().parked();
            card.free_on_card()
                .is_some_and(|free| free < size)
                .then(|| request.driver_refused(size));
            (account, request)
        });
        loop {
            let size = card.totals().parked();
            let room = match (size > Bytes::ZERO).then(|| request.poll(size)) {
                None => account.set_aside(),
                Some(Poll::Granted(room)) => room,
                Some(Poll::Refused) => return Progress::Sleep(account, LONGEST_SLEEP),
                Some(Poll::Pending(pause))
                    if request.is_collecting() && card.totals().locked() > Bytes::ZERO =>
                {
                    // The last part needs the request to be granted, which is what starts a turn.
                    let (began, room) =
                        (Instant::now(), request.room_so_far().min(size - Bytes(1)));
                    if !(quota::pause_reclaim(), card.wake_part(room)).1 {
                        return Progress::Sleep(account, pause.min(BETWEEN_PARTS));
                    }
                    waking.moving += began.elapsed();
                    continue;
                }
                Some(Poll::Pending(pause)) => {
                    if request.is_stuck()
                        && self.has_sleepers()
                        && waking.began.elapsed() + pause >= WORTH_TELLING
                    {
                        self.tell_once(|| {
                            format!(
                                "waiting for room to bring {size} of parked memory back to GPU {}",
                                account.gpu().ordinal
                            )
                        });
                    }
                    return Progress::Sleep(account, pause);
                }
            };
            let (began, on_host) = (Instant::now(), request.on_host());
            let outcome = (quota::pause_reclaim(), card.wake(room, on_host)).1;
            match outcome {
                Ok(()) => {
                    log!("woke {size} in {:?}", began.elapsed());
                    account.set_move_failure(None);
                    account.note_wake(std::mem::take(&mut waking.moving) + began.elapsed());
                    account.count_wake(waking.began.elapsed());
                    account.set_is_parked(false);
                    (waking.request, waking.failures) = (None, 0);
                    return Progress::Awake;
                }
                Err(Obstacle::Driver(Fault::OutOfMemory)) if size > Bytes::ZERO => {
                    request.driver_refused(size)
                }
                Err(fatal @ Obstacle::Driver(Fault::Fatal(_))) => {
                    return Progress::Impossible(fatal);
                }
                Err(obstacle) if matches!(obstacle, Obstacle::Driver(fault) if card.is_shut_down(fault)) =>
                {
                    return Progress::Impossible(obstacle);
                }
                Err(obstacle) => return self.retry_later(account, waking, &obstacle),
            }
        }
    }

    /// The host's copy is whole, so there is nothing to do but try again.
    fn retry_later(
        &self,
        account: &'static Account,
        waking: &mut Waking,
        obstacle: &Obstacle,
    ) -> Progress {
        account.set_move_failure(Some(&obstacle.to_string()));
        if waking.failures == 5 {
            say!("cannot bring parked memory back yet, and will keep trying: {obstacle}");
        }
        (waking.request, waking.failures) = (None, waking.failures + 1);
        Progress::Sleep(account, Duration::from_millis(1 << waking.failures.min(10)))
    }

    fn tell_once(&self, words: impl FnOnce() -> String) {
        if !self.has_told_of_waiting.swap(true, Relaxed) {
            say!("{}", words());
        }
    }
}
