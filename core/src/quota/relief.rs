//! What is tried before a refusal: our own idle memory, then the neighbours', then waiting.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::account::{Account, Bound, Reservation, Shortfall};
use super::admission::Rival;
use super::neighbours::Neighbour;
use super::refusal::Refusal;
use crate::gpu::Kind;
use crate::record::layout::Page;
use crate::units::Bytes;

/// The longest that a running neighbour gets to answer. It usually takes under a millisecond.
const PATIENCE: Duration = Duration::from_secs(3);
/// How often a waiting allocation looks again.
const POLL: Duration = Duration::from_millis(10);
/// Racers can take each piece of room that we make, but not for ever.
const ROUNDS: u32 = 32;

/// A wait for the driver's memory, which spans calls to `relieve`.
#[derive(Clone, Copy)]
struct Wait {
    began: Instant,
    resumed: Instant,
}

// No destructor, so it still answers while the thread exits.
thread_local!(static WAIT: Cell<Option<Wait>> = const { Cell::new(None) });

/// The calling thread has got its memory.
pub(super) fn end_wait() {
    WAIT.set(None);
}

impl Shortfall {
    fn missing(&self, size: Bytes) -> Bytes {
        self.own + self.others + size - self.limit
    }
}

impl Account {
    /// Charges `size`, making room if that can be done. A refusal is counted and explained.
    ///
    /// Hold no lock that a [`super::Tenant`] takes. Zero bytes fail if a limit is exceeded already.
    pub fn reserve(&self, kind: Kind, size: Bytes) -> Result<Reservation<'_>, Refusal> {
        let mut outcome = self.make_room(kind, size);
        let hopeful = |outcome: &Result<_, Shortfall>| {
            outcome.as_ref().is_err_and(|short| self.neighbours_could_help(short, size))
        };
        if !self.wait.is_zero() && hopeful(&outcome) {
            let began = Instant::now();
            self.page().tallies.waits.add(1);
            while hopeful(&outcome) && began.elapsed() < self.wait {
                self.pause(self.wait.saturating_sub(began.elapsed()));
                outcome = self.make_room(kind, size);
            }
        }
        outcome.map_err(|short| self.refuse(kind, size, short))
    }

    /// The driver is out of memory. Returns true if the call is worth making again.
    pub fn relieve(&self, kind: Kind, wanted: Bytes) -> bool {
        if self.give_back(kind == Kind::Pinned, wanted) > Bytes::ZERO {
            return true;
        }
        if kind == Kind::Pinned || self.kept() + wanted > self.gpu().total {
            return false;
        }
        if self.ask_neighbours(wanted, None, || false) {
            return true;
        }
        // A caller that has not come back within a second has moved on to another allocation.
        let ongoing = WAIT.take().filter(|wait| wait.resumed.elapsed() < Duration::from_secs(1));
        let began = ongoing.map_or_else(Instant::now, |wait| wait.began);
        let left = self.wait.saturating_sub(began.elapsed());
        if left.is_zero() {
            return false;
        }
        self.page().tallies.waits.add(ongoing.is_none().into());
        self.pause(left);
        WAIT.set(Some(Wait { began, resumed: Instant::now() }));
        true
    }

    fn make_room(&self, kind: Kind, size: Bytes) -> Result<Reservation<'_>, Shortfall> {
        let mut outcome = self.admit(kind, size);
        for _ in 0..ROUNDS {
            let Err(short) = outcome else { break };
            let missing = short.missing(size).max(Bytes(1));
            let mut progress = self.give_back(kind == Kind::Pinned, missing) > Bytes::ZERO;
            if let (false, Bound::Shared(index)) = (progress, short.bound)
                && self.neighbours_could_help(&short, size)
            {
                progress = self.ask_neighbours(missing, Some(index), || {
                    outcome = self.admit(kind, size);
                    outcome.is_ok()
                });
            }
            // Even with no progress of ours, another thread may have given the same memory back.
            outcome = outcome.or_else(|_| self.admit(kind, size));
            if !progress && outcome.as_ref().is_err_and(|still| still.bound == short.bound) {
                break;
            }
        }
        outcome
    }

    fn neighbours_could_help(&self, short: &Shortfall, size: Bytes) -> bool {
        matches!(short.bound, Bound::Shared(_))
            && self.limit().is_none_or(|limit| self.kept() + size <= limit)
    }

    /// The charge on the card, without open reservations.
    fn kept(&self) -> Bytes {
        let books = self.books.lock();
        books.held - books.reserved
    }

    fn pause(&self, at_most: Duration) {
        let began = Instant::now();
        sleep(POLL.min(at_most));
        self.page().tallies.wait_nanos.add(began.elapsed().as_nanos() as u64);
    }

    /// Has our own tenants return up to `wanted` of their idle memory. Says how much they did.
    pub(super) fn give_back(&self, pinned: bool, wanted: Bytes) -> Bytes {
        let tenants = if pinned { &self.pinned.tenants } else { &self.tenants }.lock().clone();
        tenants.into_iter().fold(Bytes::ZERO, |given, tenant| {
            if given < wanted { given + tenant.give_back(pinned, wanted - given) } else { given }
        })
    }

    /// Asks those who share the limit with this index, or else all whom we can ask, for their idle
    /// memory. It ends when they have answered or `enough` says so, and says whether any came.
    fn ask_neighbours(
        &self,
        wanted: Bytes,
        limit: Option<usize>,
        mut enough: impl FnMut() -> bool,
    ) -> bool {
        let _plea = Plea::new(self, wanted);
        let mut asked = self.neighbours(limit.is_none()).unwrap_or_default();
        asked.retain(|neighbour| {
            limit.is_none_or(|index| neighbour.shares(index)) && can_spare(neighbour)
        });
        let mut asked: Vec<(u32, Bytes, Neighbour)> = asked
            .into_iter()
            .map(|other| (other.next_round(), other.stake().held(), other))
            .collect();
        let (began, mut gave) = (Instant::now(), false);
        while !asked.is_empty() && began.elapsed() < PATIENCE {
            asked.iter().for_each(|(_, _, neighbour)| neighbour.ring());
            sleep((began.elapsed() / 2).clamp(Duration::from_micros(100), POLL));
            asked.retain_mut(|(round, held, neighbour)| {
                let live = neighbour.read().unwrap_or(false);
                gave |= !live || neighbour.stake().held() < *held;
                live && !neighbour.has_made(*round)
                    && neighbour.page().is_some_and(|page| neighbour.is_running(&page))
            });
            if gave && enough() {
                break;
            }
        }
        gave
    }
}

/// The driver's own pools go idle without telling us, so whoever has one is asked too.
fn can_spare(neighbour: &Neighbour) -> bool {
    neighbour.page().is_some_and(|page| {
        let has = |kind: Kind| page.gauges.charged[kind as usize].get() > 0;
        (page.on_card(Page::idle) > Bytes::ZERO || has(Kind::StreamOrdered) || has(Kind::Graph))
            && neighbour.is_running(&page)
    })
}

/// Shows in our record that we want memory, for as long as it lives.
struct Plea<'a>(&'a Account);

impl Plea<'_> {
    fn new(account: &Account, wanted: Bytes) -> Plea<'_> {
        let mut books = account.books.lock();
        books.pleas += 1;
        account.page().head.wanting.0.fetch_add(wanted.0.min(1 << 48), SeqCst);
        Plea(account)
    }
}

impl Drop for Plea<'_> {
    fn drop(&mut self) {
        let mut books = self.0.books.lock();
        books.pleas -= 1;
        if books.pleas == 0 {
            self.0.page().head.wanting.set(0);
        }
    }
}
