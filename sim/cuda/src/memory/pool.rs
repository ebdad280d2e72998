//! Stream-ordered pools. A pool reserves whole steps of the card for the addresses in use, and
//! keeps them after a free. Each block has bytes of its own, so reuse across streams is safe.

use std::collections::BTreeSet;
use std::sync::Arc;

use vramkeeper_sim_card::machine::MAX_CARDS;

use super::ALIGNMENT;
use super::block::{Block, Kind, Site};
use super::ranges::Ranges;
use super::space::Span;
use super::store::Store;
use crate::abi::{Handle, READ_WRITE};
use crate::card::{Charge, Device, cards};
use crate::driver::Driver;
use crate::error::{INVALID_VALUE, OUT_OF_MEMORY, Outcome};

pub const STEP: u64 = 32 << 20;

pub struct Pool {
    pub device: Device,
    pub handle_types: u32,
    pub access: [u32; MAX_CARDS],
    pub threshold: u64,
    pub reuse_policies: [i32; 3],
    pub used: u64,
    pub used_high: u64,
    pub reserved_high: u64,
    /// It lives on until its last block is freed.
    pub destroyed: bool,
    capacity: u64,
    span: Option<Span>,
    free: Ranges,
    steps: BTreeSet<u64>,
    /// A step cannot be released until the host has seen each stream pass its frees there.
    unseen_frees: BTreeSet<(u64, Handle)>,
    charge: Charge,
}

impl Pool {
    pub fn new(device: Device, handle_types: u32, max_size: u64) -> Self {
        let most = 2 * cards().machine.card_size;
        let capacity = if max_size == 0 { most } else { max_size.min(most) }.next_multiple_of(STEP);
        let mut access = [0; MAX_CARDS];
        access[device.index()] = READ_WRITE;
        Self {
            device,
            handle_types,
            access,
            threshold: 0,
            reuse_policies: [1; 3],
            used: 0,
            used_high: 0,
            reserved_high: 0,
            destroyed: false,
            capacity,
            span: None,
            free: Ranges::new(0..capacity),
            steps: BTreeSet::new(),
            unseen_frees: BTreeSet::new(),
            charge: Charge::empty(device),
        }
    }

    pub fn reserved(&self) -> u64 {
        self.charge.bytes()
    }

    fn base(&mut self) -> Outcome<u64> {
        let span = self.span.take().map_or_else(|| Span::new(self.capacity), Ok)?;
        Ok(self.span.insert(span).start)
    }

    fn take(&mut self, size: u64) -> Outcome<u64> {
        let base = self.base()?;
        let padded = size.checked_next_multiple_of(ALIGNMENT).ok_or(OUT_OF_MEMORY)?;
        let offset = self.free.take(padded, ALIGNMENT).ok_or(OUT_OF_MEMORY)?;
        let steps = offset / STEP..(offset + padded).div_ceil(STEP);
        let missing = steps.clone().filter(|step| !self.steps.contains(step)).count() as u64;
        let grown = self.charge.resize(self.reserved() + missing * STEP);
        grown.inspect_err(|_| self.free.give(offset, padded))?;
        self.steps.extend(steps);
        self.used += size;
        self.used_high = self.used_high.max(self.used);
        self.reserved_high = self.reserved_high.max(self.reserved());
        Ok(base + offset)
    }

    /// Releases unused steps for as long as at least `keep` bytes stay reserved.
    pub fn trim(&mut self, keep: u64) {
        let spare = (self.reserved().saturating_sub(keep) / STEP) as usize;
        let unused = |&step: &u64| {
            self.free.is_free(step * STEP..(step + 1) * STEP)
                && self.unseen_frees.range((step, 0)..(step + 1, 0)).next().is_none()
        };
        let released: Vec<_> =
            self.steps.iter().rev().copied().filter(unused).take(spare).collect();
        released.iter().for_each(|step| _ = self.steps.remove(step));
        _ = self.charge.resize(self.steps.len() as u64 * STEP);
    }
}

impl Driver {
    pub fn pool(&mut self, handle: Handle) -> Outcome<&mut Pool> {
        self.pools.get_mut(&handle).filter(|pool| !pool.destroyed).ok_or(INVALID_VALUE)
    }

    pub fn allocate_from(&mut self, handle: Handle, size: u64) -> Outcome<u64> {
        let pool = self.pool(handle)?;
        let (start, device) = (pool.take(size)?, pool.device);
        let site = Site::lent(start, Arc::new(Store::hidden(size, None)));
        Ok(self.blocks.add(site, size, Kind::Ordered(handle), 0, device))
    }

    /// Takes a block out of the table, and out of the pool that it came from, if any. Like the real
    /// driver's, the pool's figure of use only falls for a free in a stream.
    pub fn retire(&mut self, start: u64, stream: Option<Handle>) -> Outcome<Block> {
        let block = self.blocks.remove(start)?;
        if let Kind::Ordered(handle) = block.kind {
            let pool = self.pools.get_mut(&handle).expect("a pool outlives its blocks");
            let offset = start - pool.base()?;
            pool.free.give(offset, block.size.next_multiple_of(ALIGNMENT));
            if let Some(stream) = stream {
                pool.used -= block.size;
                let steps = offset / STEP..(offset + block.size).div_ceil(STEP);
                pool.unseen_frees.extend(steps.map(|step| (step, stream)));
            }
        }
        Ok(block)
    }

    /// The host has waited for one stream, or for all.
    pub fn see_frees(&mut self, only: Option<Handle>) {
        let seen = |stream: Handle| {
            self.streams
                .get(&stream)
                .is_none_or(|s| s.is_idle() && only.is_none_or(|only| only == stream))
        };
        self.pools
            .values_mut()
            .for_each(|pool| pool.unseen_frees.retain(|&(_, stream)| !seen(stream)));
    }

    /// What every synchronisation does.
    pub fn release_spare_pool_memory(&mut self) {
        self.pools.retain(|_, pool| !pool.destroyed || !pool.free.is_free(0..pool.capacity));
        for pool in self.pools.values_mut().filter(|pool| pool.reserved() > pool.threshold) {
            pool.trim(pool.threshold);
        }
    }
}
