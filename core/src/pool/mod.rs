//! Pools: memory taken from a driver in segments and handed out in blocks.
//!
//! No lock is held while the account is asked for room, since it may ask this pool to give memory
//! back.

mod addresses;
mod arena;
mod bits;
mod block;
mod block_table;
mod cache;
mod directory;
mod driver_pool;
mod free_list;
mod growth;
mod handles;
mod large;
mod ledger;
mod lent_handles;
mod loans;
mod place;
mod rows;
mod segment;
mod singles;
mod slabs;
mod spans;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

pub use self::block::{Block, Request, fresh_id};
use self::cache::Cached;
pub use self::directory::Directory;
pub use self::driver_pool::{DriverPool, Pending};
use self::free_list::{FreeList, Taken, Tick};
use self::growth::Mapping;
pub use self::handles::{Handles, Properties};
use self::large::Large;
pub use self::ledger::{Cost, Entry, Ledger};
pub use self::loans::Loan;
pub use self::place::{Lease, Place};
pub use self::rows::MOST_CELLS;
pub use self::segment::Piece;
use self::segment::Segment;
use self::singles::Singles;
use self::slabs::Slabs;
use crate::backend::{Backend, Fault};
pub use crate::deprecated::pool::*;
use crate::gpu::Kind;
pub use crate::gpu::PAGE;
use crate::lock::{Apart, Latch, Latched, Mutex, rank};
use crate::quota::Account;
use crate::thread::{LANES, lane};
use crate::units::{Address, Bytes};

/// Idle memory goes back to the driver once it has seen this many of the keeper's ticks.
pub const IDLE_TICKS: u32 = 3;

/// Slack may take one part in this many of the memory that the program may use.
const SLACK_PARTS: u64 = 50;

/// The free lists below this number hold small blocks, one for each lane of threads.
const LARGE: usize = LANES;
const SINGLES: usize = LARGE + 1;
const LISTS: RangeInclusive<usize> = 0..=SINGLES;

/// One sort of memory in one context.
pub struct Pool<B: Backend> {
    backend: B,
    account: &'static Account,
    kind: Kind,
    /// The size of the card, or of the host's memory.
    capacity: Bytes,
    directory: &'static Directory<B>,
    small: [Apart<Latch<Cached<Slabs>>>; LANES],
    large: Apart<Latch<Cached<Large>>>,
    /// These stand in for the slabs where the backend has a unit for them.
    singles: Apart<Latch<Cached<Singles>>>,
    single_unit: Option<Bytes>,
    /// For each free list, the start of a block that is live, or zero. It spares most frees a lock.
    newest: [Apart<AtomicU64>; SINGLES + 1],
    /// Held across driver calls.
    mapping: Mutex<Mapping, rank::Mapping>,
    /// Not zero while loans call for more than the usual route of an allocation.
    attention: AtomicU8,
    clock: AtomicU32,
    /// The code of a fatal device error, or zero.
    poison: AtomicU32,
}

impl<B: Backend> Pool<B> {
    /// Pools last as long as the process. Drain one and use it again for a later context.
    pub fn new(
        backend: B,
        account: &'static Account,
        kind: Kind,
        capacity: Bytes,
        directory: &'static Directory<B>,
    ) -> &'static Pool<B> {
        let single_unit =
            backend.unit_of_single_blocks().map(|unit| unit.round_up(Bytes(singles::UNIT)));
        let pool = Box::leak(Box::new(Pool {
            backend,
            account,
            kind,
            capacity,
            directory,
            small: Default::default(),
            large: Default::default(),
            singles: Default::default(),
            single_unit,
            newest: Default::default(),
            mapping: Mutex::default(),
            attention: AtomicU8::new(0),
            clock: AtomicU32::new(0),
            poison: AtomicU32::new(0),
        }));
        account.register(pool);
        pool
    }

    #[inline]
    pub fn backend(&self) -> &B {
        &self.backend
    }

    pub fn account(&self) -> &'static Account {
        self.account
    }

    /// Hands out a block, whose size must not be zero.
    #[inline(always)]
    pub fn allocate(&'static self, request: Request) -> Result<Address, Fault> {
        debug_assert!(request.size > Bytes::ZERO && request.alignment <= PAGE);
        self.check()?;
        self.account.trim();
        let Taken { start, reused, .. } = if self.attention.load(Ordering::Relaxed) != 0
            && let Some(outcome) = self.take_stale_address(request)
        {
            outcome?
        } else if !slabs::is_small(request) {
            let take = |large: &mut Large| large.take(request, self.slack_budget());
            let taken = self.large.0.lock().take(request, PAGE, take);
            let taken = taken.inspect(|taken| self.note_newest(LARGE, taken.start));
            taken.or_else(|miss| self.grow_large(request, miss))?
        } else if let Some(unit) = self.single_unit {
            self.take_single(request, unit)?
        } else {
            let lane = lane();
            let take = |slabs: &mut Slabs| slabs.take(request).ok_or(());
            let taken = self.small[lane].0.lock().take(request, Bytes(slabs::GRAIN), take);
            let taken = taken.inspect(|taken| self.note_newest(lane, taken.start));
            taken.or_else(|()| self.grow_small(lane, request))?
        };
        self.idle_changed(-(reused.0 as i64));
        self.account.allocated(self.kind, start.0, request.size, self.backend.owner());
        Ok(start)
    }

    #[inline]
    fn note_newest(&self, list: usize, start: Address) {
        self.newest[list].0.store(start.0, Ordering::Relaxed);
    }

    /// Fails with the fatal error that poisoned the pool, if one has.
    #[inline]
    pub fn check(&self) -> Result<(), Fault> {
        match self.poison.load(Ordering::Relaxed) {
            0 => Ok(()),
            code => Err(Fault::Fatal(code)),
        }
    }

    /// After a fatal device error, nothing is handed out until the pool is drained.
    pub fn poison(&self, code: u32) {
        self.poison.store(code, Ordering::Relaxed);
    }

    /// Frees every block and gives back all that no lease or loan holds: the context is gone.
    pub fn drain(&self) {
        for index in LISTS {
            self.on_list(index, |list| {
                self.note_newest(index, Address(0));
                for (key, start) in list.blocks() {
                    self.free(list, key, start);
                }
            });
        }
        self.settle_loans();
        self.retry_quarantine();
        self.trim(Tick::MAX, Bytes::MAX);
        self.poison(0);
    }

    /// Calls `change` with every mapped range, while none is added or removed.
    pub fn with_ranges<T>(&self, change: impl FnOnce(&[(Address, Bytes)]) -> T) -> T {
        let _mapping = self.mapping.lock();
        let mut ranges = Vec::new();
        for index in LISTS {
            self.on_list(index, |list| {
                ranges.extend(list.segments().into_iter().flat_map(Segment::ranges));
            });
        }
        change(&ranges)
    }

    #[inline]
    fn cached(&self, index: usize) -> Latched<'_, Cached<dyn FreeList>> {
        let cached: &Latch<Cached<dyn FreeList>> = match self.small.get(index) {
            Some(slabs) => &slabs.0,
            None if index == LARGE => &self.large.0,
            None => &self.singles.0,
        };
        cached.lock()
    }

    #[inline]
    fn on_list<T>(&self, index: usize, visit: impl FnOnce(&mut dyn FreeList) -> T) -> T {
        visit(self.cached(index).list())
    }

    /// The figures change under the free list's lock, before another thread can get the same address.
    #[inline]
    fn free(&self, list: &mut dyn FreeList, key: u32, start: Address) {
        if let Some(size) = list.state(key).free() {
            self.account.freed(self.kind, start.0, size);
            self.vacate_if_over(list, key);
        }
    }

    #[inline]
    fn vacate_if_over(&self, list: &mut dyn FreeList, key: u32) {
        let state = list.state(key);
        if state.is_over() {
            self.idle_changed(list.vacate(key, self.now()).0 as i64);
        } else if state.is_only_lent() {
            self.note_unsettled_loans();
        }
    }

    #[inline]
    fn idle_changed(&self, delta: i64) {
        if delta != 0 {
            self.account.idle_changed(self.kind, delta);
        }
    }

    #[inline]
    fn slack_budget(&self) -> Bytes {
        let limit = self.account.limit_of(self.kind).unwrap_or(Bytes::MAX);
        Bytes(limit.min(self.capacity).0 / SLACK_PARTS)
    }

    #[inline]
    fn now(&self) -> Tick {
        self.clock.load(Ordering::Relaxed)
    }
}

/// The largest pinned block worth pooling: half of the host's memory. Filling a larger one could
/// wake the kernel's out-of-memory killer, where the driver would just refuse.
pub fn largest_pinned() -> Bytes {
    // SAFETY: `sysconf` has no preconditions.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|n| unsafe { libc::sysconf(n) });
    Bytes(pages.max(0) as u64 * size as u64 / 2)
}
