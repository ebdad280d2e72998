//! A ring goes back to the driver when the program needs the room, when its context ends, or when
//! it is long unused.

use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{RING, Ring, Rings, SIGNED, Shelf};
use crate::gpu::Kind;
use crate::quota::{Account, Tenant};
use crate::staging::Failed;
use crate::units::Bytes;

/// The keeper's ticks, of about a second each, after which an unused ring is released.
pub const IDLE_TICKS: u32 = 10;

/// How long an allocation waits for copies to hand in their rings. A copy takes this long only
/// behind other work, which may in turn be waiting for the allocation.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Pause<'a>(&'a Rings);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.shelf().pauses -= 1;
    }
}

impl Rings {
    pub fn pause(&self, context: u64) -> Pause<'_> {
        let mut shelf = self.shelf();
        shelf.pauses += 1;
        // A ring that is being made or released may be this context's too.
        let busy = |shelf: &mut Shelf| shelf.out.iter().any(|out| out.is_none_or(|c| c == context));
        drop(self.handed_in.wait_while(shelf, busy));
        Pause(self)
    }

    pub fn release_all_of(&self, context: u64) {
        let _pause = self.pause(context);
        let mut shelf = self.shelf();
        let Shelf { idle, lost, .. } = &mut *shelf;
        for ring in lost.extract_if(.., |ring| ring.memory.context() == context) {
            ring.account.quarantined(Kind::Pinned, -SIGNED);
            ring.account.idle_changed(Kind::Pinned, SIGNED);
            idle.push(ring);
        }
        self.release(shelf, |ring| ring.memory.context() == context, |_| true);
    }

    /// Releases every ring, waiting for those in use.
    pub fn vacate(&self) -> Bytes {
        let mut shelf = self.shelf();
        if shelf.idle.is_empty() && shelf.out.is_empty() {
            return Bytes::ZERO;
        }
        shelf.pauses += 1;
        let waited = self.handed_in.wait_timeout_while(shelf, PATIENCE, |s| !s.out.is_empty());
        let (mut shelf, _) = waited.unwrap_or_else(PoisonError::into_inner);
        shelf.pauses -= 1;
        shelf.held_off_at = Some(Instant::now());
        // Rings that another thread released meanwhile are as good a reason to try again.
        let by_others =
            if shelf.idle.is_empty() && shelf.out.is_empty() { RING } else { Bytes::ZERO };
        self.release(shelf, |_| true, |_| true) + by_others
    }

    /// Ages the rings that are charged to `account`.
    pub fn tick(&self, account: &Account) {
        let mut shelf = self.shelf();
        let charged = shelf.idle.iter_mut().filter(|ring| std::ptr::eq(ring.account, account));
        charged.for_each(|ring| ring.idle_ticks += 1);
        self.release(shelf, |ring| ring.idle_ticks >= IDLE_TICKS, |ring| ring.memory.is_quiet());
    }

    /// Releases the chosen idle rings that are also `ready`, which is asked with the shelf unlocked.
    /// Says how many bytes came free.
    fn release(
        &self,
        mut shelf: MutexGuard<'_, Shelf>,
        chosen: impl Fn(&Ring) -> bool,
        ready: impl Fn(&Ring) -> bool,
    ) -> Bytes {
        let leaving: Vec<Ring> = shelf.idle.extract_if(.., |ring| chosen(ring)).collect();
        shelf.out.extend(leaving.iter().map(|_| None));
        drop(shelf);
        let mut freed = Bytes::ZERO;
        for mut ring in leaving {
            let outcome = ready(&ring).then(|| ring.memory.release());
            if outcome.is_some() {
                ring.account.idle_changed(Kind::Pinned, -SIGNED);
            }
            match outcome {
                Some(Ok(())) => {
                    ring.account.release(Kind::Pinned, RING);
                    freed += RING;
                }
                Some(Err(Failed)) => {
                    ring.account.quarantined(Kind::Pinned, SIGNED);
                    self.shelf().lost.push(ring);
                }
                None => self.shelf().idle.push(ring),
            }
            self.strike(&mut self.shelf(), None);
        }
        freed
    }
}

/// The rings, as one account sees them.
pub struct Lodger {
    pub rings: &'static Rings,
    pub account: &'static Account,
}

impl Tenant for Lodger {
    fn give_back(&self, pinned: bool, _wanted: Bytes) -> Bytes {
        if pinned { self.rings.vacate() } else { Bytes::ZERO }
    }

    fn tick(&self) {
        self.rings.tick(self.account);
    }
}
