//! What can be done with an address that lies in a pool: ask about it, free it, lease it.

use super::Pool;
use super::block::{Block, Tenure};
use super::segment::Piece;
use super::shelf::Shelf;
use crate::backend::Backend;
use crate::units::Address;

/// An address in a pool's memory. It may lie in a live block, or between blocks.
pub struct Place<B: Backend> {
    pub pool: &'static Pool<B>,
    pub address: Address,
    pub(super) shelf: usize,
    pub(super) segment: u32,
}

impl<B: Backend> Place<B> {
    /// The key and the start of the live block that holds the address.
    #[inline]
    fn locate(&self, shelf: &mut dyn Shelf) -> Option<(u32, Address)> {
        let (key, start) = shelf.find(self.segment, self.address)?;
        let tenure: &Tenure = shelf.tenure(key);
        (tenure.is_live() && self.address - start < tenure.size).then_some((key, start))
    }

    #[inline]
    fn visit<T>(&self, visit: impl FnOnce(&mut dyn Shelf, u32, Address) -> Option<T>) -> Option<T> {
        self.pool.on_shelf(self.shelf, |shelf| {
            let (key, start) = self.locate(shelf)?;
            visit(shelf, key, start)
        })
    }

    #[inline]
    pub fn block(&self) -> Option<Block> {
        self.visit(|shelf, key, start| Some(shelf.tenure(key).block(start)))
    }

    /// Whether a block that is live or leased starts here. A free asks this before it waits.
    #[inline]
    pub fn is_start(&self) -> bool {
        let mut desk = self.pool.desk(self.shelf);
        desk.has(self.address)
            || desk
                .shelf()
                .find(self.segment, self.address)
                .is_some_and(|(_, start)| start == self.address)
    }

    /// Rewrites the marks of the live block here.
    pub fn mark(&self, change: impl FnOnce(u32) -> u32) -> Option<()> {
        self.visit(|shelf, key, _| {
            let tenure = shelf.tenure(key);
            tenure.marks = change(tenure.marks);
            Some(())
        })
    }

    /// Frees the live block that starts here, if there is one. The device must be done with it,
    /// or else a lease must cover that work.
    #[inline]
    #[must_use]
    pub fn free(&self) -> bool {
        let (pool, start) = (self.pool, self.address);
        let mut desk = pool.desk(self.shelf);
        if let Some((size, idle)) = desk.free(start, pool.now()) {
            pool.account.freed(pool.kind, start.0, size);
            pool.idle_changed(idle.0 as i64);
            return true;
        }
        let shelf = desk.shelf();
        let block = self.locate(shelf).filter(|&(_, found)| found == start);
        block.map(|(key, _)| pool.free(shelf, key, start)).is_some()
    }

    /// Keeps the live block here from reuse, even once it is freed, until the lease is dropped.
    pub fn lease(&self) -> Option<Lease<B>> {
        self.visit(|shelf, key, start| {
            let tenure = shelf.tenure(key);
            tenure.lease()?;
            let block = tenure.block(start);
            let pieces = shelf.segment(self.segment).pieces.iter();
            let pieces = pieces.skip_while(|piece| piece.end() <= start).copied();
            let pieces = pieces.take_while(|piece| piece.start < start + block.size).collect();
            Some(Lease { pool: self.pool, block, pieces, shelf: self.shelf, key })
        })
    }
}

/// A hold on a block that another process or unfinished work may still touch.
pub struct Lease<B: Backend> {
    pub pool: &'static Pool<B>,
    pub block: Block,
    /// The physical memory under the block, in order of address.
    pub pieces: Vec<Piece>,
    shelf: usize,
    key: u32,
}

impl<B: Backend> Drop for Lease<B> {
    fn drop(&mut self) {
        self.pool.on_shelf(self.shelf, |shelf| {
            shelf.tenure(self.key).end_lease();
            self.pool.vacate_if_over(shelf, self.key);
        });
    }
}
