//! Blocks that other processes have open.
//!
//! When the program frees a large one, its memory is unmapped and stays the borrowers', while its
//! addresses go to a later block. A small one shares its memory with other blocks, so it is only kept
//! from reuse for a while. The driver reuses such a block at once.
//!
//! A free and the end of a loan make no driver call. They leave that to the next allocation or tick.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::block::{Block, Request};
use super::free_list::{FreeList, Taken, Tick};
use super::growth::Mapping;
use super::large::Miss;
use super::segment::{Piece, Teardown};
use super::{IDLE_TICKS, LARGE, PAGE, Place, Pool, slabs};
use crate::backend::{Backend, Fault};
use crate::table::Table;
use crate::units::{Address, Bytes};

/// How many freed small blocks, and how many bytes of them, are kept from reuse.
const MOST_KEPT: (usize, Bytes) = (32, Bytes::mib(4));

/// Bits of [`Pool::attention`]: there is work for [`Pool::settle_loans`], and a freed block is still
/// open elsewhere.
const UNSETTLED: u8 = 1;
const HAS_STALE: u8 = 2;

/// One open of a block by another process.
pub struct Loan<B: Backend> {
    pub pool: &'static Pool<B>,
    pub block: Block,
    /// The physical memory under the block, in order of address.
    pub pieces: Vec<Piece>,
}

/// A lent block that is still on its free list, where its loans hold one lease between them.
#[derive(Clone, Copy)]
struct Listed {
    list: usize,
    key: u32,
    block: Block,
}

#[derive(Default)]
pub(super) struct Loans {
    /// These two go by the block's id.
    counts: Table<u64, usize>,
    listed: Table<u64, Listed>,
    /// The small blocks among them that have been freed, oldest first.
    kept: VecDeque<Block>,
    /// Handles that nobody has any more. They count as idle.
    returned: Vec<Teardown>,
    /// When a large one was last freed.
    last_freed: Tick,
}

impl<B: Backend> Place<B> {
    /// Keeps the memory of the live block here until the loan is dropped, even once it is freed.
    pub fn lend(&self) -> Option<Loan<B>> {
        let Mapping { loans, holdings, .. } = &mut *self.pool.mapping.lock();
        let (listed, pieces) = self.visit(|list, key, start| {
            list.state(key).lend()?;
            let block = list.state(key).block(start);
            Some((
                Listed { list: self.list, key, block },
                list.segment(self.segment as u32).under(block),
            ))
        })?;
        *loans.counts.entry(listed.block.id).or_default() += 1;
        loans.listed.insert(listed.block.id, listed);
        pieces.iter().for_each(|piece| holdings.lent.lend(piece.handle));
        Some(Loan { pool: self.pool, block: listed.block, pieces })
    }
}

impl<B: Backend> Drop for Loan<B> {
    fn drop(&mut self) {
        let (pool, id) = (self.pool, self.block.id);
        let Mapping { loans, holdings, .. } = &mut *pool.mapping.lock();
        for &Piece { handle, .. } in &self.pieces {
            if let Some(size) = holdings.lent.end_loan(handle) {
                loans.returned.push(Teardown::of_handle(handle, size));
                pool.idle_changed(size.0 as i64);
            }
        }
        let count = loans.counts.get_mut(&id).expect("the loan is counted");
        *count -= 1;
        if *count == 0 {
            loans.counts.remove(&id);
            loans.kept.retain(|block| block.id != id);
            loans.listed.remove(&id).inspect(|listed| pool.end_lease_of_loans(listed));
            holdings.addresses.remove_stale(id);
        }
        pool.note_unsettled_loans();
    }
}

impl<B: Backend> Pool<B> {
    #[inline]
    pub(super) fn note_unsettled_loans(&self) {
        self.attention.fetch_or(UNSETTLED, Release);
    }

    /// Gives a large block the address of a freed one that is still open elsewhere, if there is one.
    /// That comes before idle memory, all of which would otherwise end up freed and open.
    #[cold]
    pub(super) fn take_stale_address(
        &'static self,
        request: Request,
    ) -> Option<Result<Taken, Fault>> {
        self.settle_loans();
        let size = request.size.round_up(PAGE);
        if slabs::is_small(request) || self.attention.load(Relaxed) & HAS_STALE == 0 {
            return None;
        }
        self.uncover_stale_addresses();
        let replaces = self.mapping.lock().holdings.addresses.would_replace(size);
        replaces.then(|| self.grow_large(request, Miss(None)))
    }

    /// A block that was never lent may have taken such an address, and now lie idle there. The next lent
    /// one would then go elsewhere. So while they are piling up, no large block is kept idle.
    fn uncover_stale_addresses(&self) {
        let mapping = &mut *self.mapping.lock();
        let is_recent = self.now() - mapping.loans.last_freed < IDLE_TICKS;
        if is_recent && mapping.holdings.addresses.has_several_stale() {
            let idle = self.large.0.lock().list().trim(Tick::MAX, Bytes::MAX);
            idle.into_iter().for_each(|teardown| _ = self.give_back_idle(mapping, teardown));
        }
    }

    /// Deals with the lent blocks that have been freed, and with the loans that have ended. Says how
    /// much memory has gone back to the driver.
    pub(super) fn settle_loans(&self) -> Bytes {
        if self.attention.load(Relaxed) & UNSETTLED == 0 {
            return Bytes::ZERO;
        }
        let mapping = &mut *self.mapping.lock();
        self.attention.fetch_and(!UNSETTLED, AcqRel);
        let is_freed =
            |one: &Listed| self.on_list(one.list, |list| list.state(one.key).is_only_lent());
        for listed in mapping.loans.listed.values().copied().filter(is_freed).collect::<Vec<_>>() {
            if listed.list == LARGE {
                self.unmap_lent(mapping, listed);
            } else if !mapping.loans.kept.iter().any(|block| block.id == listed.block.id) {
                mapping.loans.kept.push_back(listed.block);
            }
        }
        self.reuse_oldest_small_blocks(mapping);

        let returned = std::mem::take(&mut mapping.loans.returned).into_iter();
        let released = returned.map(|teardown| self.give_back_idle(mapping, teardown)).sum();
        mapping.holdings.addresses.sweep(&self.backend);
        if mapping.holdings.addresses.has_stale() {
            self.attention.fetch_or(HAS_STALE, Relaxed);
        } else {
            self.attention.fetch_and(!HAS_STALE, Relaxed);
        }
        released
    }

    fn unmap_lent(&self, mapping: &mut Mapping, Listed { key, block, .. }: Listed) {
        mapping.loans.listed.remove(&block.id);
        mapping.loans.last_freed = self.now();
        let range = (block.start, block.size.round_up(PAGE));
        mapping.holdings.addresses.add_stale(block.id, range, self.capacity);
        let teardowns = self.large.0.lock().list().remove(key);
        teardowns.into_iter().for_each(|teardown| _ = self.tear_down(mapping, teardown));
    }

    fn reuse_oldest_small_blocks(&self, Mapping { loans, holdings, .. }: &mut Mapping) {
        let is_over = |kept: &VecDeque<Block>| {
            kept.len() > MOST_KEPT.0
                || kept.iter().map(|block| block.size).sum::<Bytes>() > MOST_KEPT.1
        };
        while is_over(&loans.kept)
            && let Some(block) = loans.kept.pop_front()
        {
            loans.listed.remove(&block.id).inspect(|listed| self.end_lease_of_loans(listed));
            let slab = Address(block.start.0 - block.start.0 % PAGE.0);
            holdings.addresses.add_stale(block.id, (slab, PAGE), self.capacity);
        }
    }

    fn end_lease_of_loans(&self, &Listed { list, key, .. }: &Listed) {
        self.on_list(list, |list: &mut dyn FreeList| {
            list.state(key).end_loans();
            self.vacate_if_over(list, key);
        });
    }
}
