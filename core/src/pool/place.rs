//! What can be done with an address that lies in a pool: ask about it, free it, lease it.

use std::sync::atomic::Ordering::Relaxed;

use super::Pool;
use super::block::{Block, BlockState};
use super::free_list::FreeList;
use super::segment::Piece;
use crate::backend::Backend;
use crate::units::Address;

/// An address in a pool's memory. It may lie in a live block, or between blocks.
pub struct Place<B: Backend> {
    pub pool: &'static Pool<B>,
    pub address: Address,
    pub(super) list: usize,
    /// A whole word, since padding would stall the processor in each copy of a place.
    pub(super) segment: u64,
}

impl<B: Backend> Clone for Place<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Place<B> {}

impl<B: Backend> Place<B> {
    /// The key and the start of the live block that holds the address.
    #[inline]
    fn locate(&self, list: &mut dyn FreeList) -> Option<(u32, Address)> {
        let (key, start) = list.find(self.segment as u32, self.address)?;
        let state: &BlockState = list.state(key);
        (state.is_live() && self.address - start < state.size).then_some((key, start))
    }

    #[inline]
    pub(super) fn visit<T>(
        &self,
        visit: impl FnOnce(&mut dyn FreeList, u32, Address) -> Option<T>,
    ) -> Option<T> {
        self.pool.on_list(self.list, |list| {
            let (key, start) = self.locate(list)?;
            visit(list, key, start)
        })
    }

    #[inline]
    pub fn block(&self) -> Option<Block> {
        self.visit(|list, key, start| Some(list.state(key).block(start)))
    }

    /// Whether a block that is live or leased starts here. A free asks this before it waits.
    #[inline(always)]
    pub fn is_start(&self) -> bool {
        self.pool.newest[self.list].0.load(Relaxed) == self.address.0 || self.is_listed_start()
    }

    /// It takes a copy, so that the caller's can stay in registers.
    #[inline(never)]
    fn is_listed_start(self) -> bool {
        let mut cached = self.pool.cached(self.list);
        cached.has(self.address)
            || cached
                .list()
                .find(self.segment as u32, self.address)
                .is_some_and(|(_, start)| start == self.address)
    }

    /// Rewrites the marks of the live block here.
    pub fn mark(&self, change: impl FnOnce(u32) -> u32) -> Option<()> {
        self.visit(|list, key, _| {
            let state = list.state(key);
            state.marks = change(state.marks);
            Some(())
        })
    }

    /// Frees the live block that starts here, if there is one. The device must be done with it,
    /// or else a lease must cover that work.
    #[inline(always)]
    #[must_use]
    pub fn free(&self) -> bool {
        let (pool, start) = (self.pool, self.address);
        let mut cached = pool.cached(self.list);
        pool.note_newest(self.list, Address(0));
        if let Some((size, idle)) = cached.free(start, pool.now()) {
            pool.account.freed(pool.kind, start.0, size);
            pool.idle_changed(idle.0 as i64);
            return true;
        }
        self.free_listed(cached.list())
    }

    #[inline(never)]
    fn free_listed(self, list: &mut dyn FreeList) -> bool {
        let block = self.locate(list).filter(|&(_, found)| found == self.address);
        block.map(|(key, start)| self.pool.free(list, key, start)).is_some()
    }

    /// Keeps the live block here from reuse, even once it is freed, until the lease is dropped.
    pub fn lease(&self) -> Option<Lease<B>> {
        self.visit(|list, key, start| {
            let state = list.state(key);
            state.lease()?;
            let block = state.block(start);
            let pieces = list.segment(self.segment as u32).under(block);
            Some(Lease { pool: self.pool, block, pieces, list: self.list, key })
        })
    }
}

/// A hold on a block that unfinished work may still touch.
pub struct Lease<B: Backend> {
    pub pool: &'static Pool<B>,
    pub block: Block,
    /// The physical memory under the block, in order of address.
    pub pieces: Vec<Piece>,
    list: usize,
    key: u32,
}

impl<B: Backend> Lease<B> {
    /// Hands the freed block out again at its old size, to work that is ordered after the work that the
    /// lease covers. False if another lease holds it too.
    pub fn revive(&self, marks: u32) -> bool {
        let Lease { pool, block: Block { start, size, .. }, .. } = *self;
        let is_revived = pool.on_list(self.list, |list| list.state(self.key).revive(marks));
        if is_revived {
            pool.account.allocated(pool.kind, start.0, size, pool.backend.owner());
        }
        is_revived
    }
}

impl<B: Backend> Drop for Lease<B> {
    fn drop(&mut self) {
        self.pool.on_list(self.list, |list| {
            list.state(self.key).end_lease();
            self.pool.vacate_if_over(list, self.key);
        });
    }
}
