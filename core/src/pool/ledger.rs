//! Allocations that the driver serves itself. We only charge and count them.

use super::{DriverPool, Pending};
use crate::backend::Fault;
use crate::gpu::Kind;
use crate::leaks;
use crate::lock::{Apart, Latch, Mutex};
use crate::quota::{Account, Purpose};
use crate::table::{Table, scatter, table};
use crate::units::Bytes;

const SHARDS: usize = 16;

#[derive(Clone, Copy)]
pub struct Entry {
    pub account: &'static Account,
    pub kind: Kind,
    /// What the program asked for.
    pub size: Bytes,
    /// The context that the allocation dies with, or zero.
    pub owner: u64,
    pub cost: Cost,
}

/// What an allocation takes from the card.
#[derive(Clone, Copy)]
pub enum Cost {
    /// The key is an address, and the allocation takes every page of this size that it touches.
    /// Neighbours that share a page pay for it once.
    Pages(Bytes),
    Exactly(Bytes),
    /// It comes out of what a driver's own pool has reserved, which is charged as a whole.
    Within(&'static DriverPool),
}

/// Entries by address or by handle.
pub struct Ledger {
    shards: [Apart<Latch<Shard>>; SHARDS],
    /// How many entries begin or end in each page.
    edges: Mutex<Table<u64, u32>>,
}

/// Most stream-ordered blocks are freed before the next comes, and so never reach the table.
struct Shard {
    newest: Option<(u64, Entry)>,
    older: Table<u64, Entry>,
}

impl Shard {
    /// Gives the entry that had the key.
    #[inline(always)]
    fn insert(&mut self, key: u64, entry: Entry) -> Option<Entry> {
        let stale = self.remove(key);
        self.file();
        self.newest = Some((key, entry));
        stale
    }

    #[inline(always)]
    fn remove(&mut self, key: u64) -> Option<Entry> {
        match self.newest.take_if(|newest| newest.0 == key) {
            Some((_, entry)) => Some(entry),
            None if self.older.is_empty() => None,
            None => self.older.remove(&key),
        }
    }

    /// Moves the newest entry to the table, which then has them all.
    #[inline]
    fn file(&mut self) -> &mut Table<u64, Entry> {
        if let Some((key, entry)) = self.newest.take() {
            self.older.insert(key, entry);
        }
        &mut self.older
    }
}

impl Default for Ledger {
    fn default() -> Ledger {
        Ledger::new()
    }
}

impl Ledger {
    pub const fn new() -> Ledger {
        let shards = [const { Apart(Latch::new(Shard { newest: None, older: table() })) }; SHARDS];
        Ledger { shards, edges: Mutex::new(table()) }
    }

    /// Reserves the entry's cost, has the driver allocate, and enters the key that it gives.
    pub fn admit(
        &self,
        entry: Entry,
        mut allocate: impl FnMut() -> Result<u64, Fault>,
    ) -> Result<u64, Fault> {
        let Entry { account, kind, size, cost, .. } = entry;
        let expected = match cost {
            Cost::Pages(page) => size.round_up(page),
            Cost::Exactly(cost) => cost,
            Cost::Within(_) => Bytes::ZERO,
        };
        let (key, reservation) =
            account.obtain((kind, expected), Purpose::Fixed, |room| Ok((allocate()?, room)))?;
        let charge = self.count_pages(key, &entry, true);
        account.force(kind, charge - expected);
        account.release(kind, expected - charge);
        reservation.keep();
        account.missed(kind);
        self.enter(key, entry);
        Ok(key)
    }

    /// Enters an allocation that came out of a driver pool.
    #[inline(always)]
    pub fn enter_within(&self, key: u64, pending: Pending) {
        let Pending { driver_pool, size } = *std::mem::ManuallyDrop::new(pending);
        let (account, kind) = (driver_pool.account, driver_pool.kind);
        self.enter(key, Entry { account, kind, size, owner: 0, cost: Cost::Within(driver_pool) });
    }

    #[inline(always)]
    fn enter(&self, key: u64, entry: Entry) {
        let stale = self.shard(key).lock().insert(key, entry);
        if let Some(stale) = stale {
            // The driver freed it by a route that we do not see, and has reused its key.
            self.close(key, stale);
        }
        entry.account.allocated(entry.kind, key, entry.size, entry.owner);
    }

    pub fn get(&self, key: u64) -> Option<Entry> {
        self.shard(key).lock().file().get(&key).copied()
    }

    /// Has the driver free `key`, which need not be in the ledger, and closes its entry.
    #[inline(always)]
    pub fn free<E>(
        &self,
        key: u64,
        free: impl FnOnce() -> Result<(), E>,
    ) -> Result<Option<Entry>, E> {
        // The entry leaves first: the driver may hand the key to another thread before it returns.
        let Some(entry) = self.shard(key).lock().remove(key) else { return free().map(|()| None) };
        let site = leaks::detach(entry.kind, key);
        entry.account.freed(entry.kind, key, entry.size);
        let _unsettled = (!matches!(entry.cost, Cost::Within(_))).then(|| entry.account.unsettle());
        if let Err(error) = free() {
            self.enter(key, entry);
            site.restore();
            return Err(error);
        }
        self.discharge(key, &entry);
        Ok(Some(entry))
    }

    /// Closes the entries of a context that is gone.
    pub fn drain(&self, owner: u64) {
        for shard in &self.shards {
            let gone: Vec<_> =
                shard.0.lock().file().extract_if(|_, entry| entry.owner == owner).collect();
            gone.into_iter().for_each(|(key, entry)| self.close(key, entry));
        }
    }

    #[cold]
    fn close(&self, key: u64, entry: Entry) {
        entry.account.freed(entry.kind, key, entry.size);
        self.discharge(key, &entry);
    }

    #[inline]
    fn discharge(&self, key: u64, entry: &Entry) {
        match entry.cost {
            Cost::Within(driver_pool) => driver_pool.restore(entry.size),
            _ => entry.account.release(entry.kind, self.count_pages(key, entry, false)),
        }
    }

    /// Counts an entry into or out of its pages, and gives the size of those that are its alone.
    fn count_pages(&self, key: u64, entry: &Entry, entering: bool) -> Bytes {
        let page = match entry.cost {
            Cost::Pages(page) => page.0,
            Cost::Exactly(cost) => return cost,
            Cost::Within(_) => return Bytes::ZERO,
        };
        let (first, last) = (key / page, (key + entry.size.0.max(1) - 1) / page);
        let mut alone = (last - first).saturating_sub(1);
        let mut edges = self.edges.lock();
        for edge in std::iter::once(first).chain((last != first).then_some(last)) {
            let others = edges.remove(&(edge * page)).unwrap_or(0) - u32::from(!entering);
            let sharers = others + u32::from(entering);
            if sharers > 0 {
                edges.insert(edge * page, sharers);
            }
            alone += u64::from(others == 0);
        }
        Bytes(alone * page)
    }

    #[inline]
    fn shard(&self, key: u64) -> &Latch<Shard> {
        // The middle bits, since each table uses the lowest and the highest.
        &self.shards[(scatter(key) >> 32) as usize % SHARDS].0
    }
}
