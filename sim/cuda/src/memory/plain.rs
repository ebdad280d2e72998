//! Device, pinned and managed memory. Small blocks share a granule, which goes back to the card
//! with the last of them.

use std::sync::{Arc, Mutex, Weak};

use super::block::{Kind, Site, Tenure, View};
use super::ranges::Ranges;
use super::space::Span;
use super::store::Store;
use super::{ALIGNMENT, GRANULE};
use crate::abi::Handle;
use crate::card::{Charge, Device};
use crate::driver::Driver;
use crate::error::{OUT_OF_MEMORY, Outcome, require};

/// Pinned and managed memory is only committed when touched, so a limit stands in for the host's.
const MOST_HOST_MEMORY: u64 = 1 << 40;

/// What the blocks of a chunk have in common.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Device,
    Pinned(u32),
    Managed,
}

pub struct Chunk {
    sort: Sort,
    start: u64,
    store: Arc<Store>,
    free: Mutex<Ranges>,
    _span: Option<Span>,
}

/// Part of a chunk, held until this is dropped.
pub struct Lot {
    chunk: Arc<Chunk>,
    offset: u64,
    size: u64,
}

impl Drop for Lot {
    fn drop(&mut self) {
        self.chunk.free.lock().unwrap().give(self.offset, self.size);
    }
}

impl Chunk {
    fn new(sort: Sort, device: Device, size: u64) -> Outcome<Arc<Self>> {
        let span = Span::new(size)?;
        let (start, size) = (span.start, span.size);
        let (store, span) = if sort == Sort::Device {
            (Store::hidden(size, Some(Charge::new(device, size)?)), Some(span))
        } else {
            require(size <= MOST_HOST_MEMORY, OUT_OF_MEMORY)?;
            (Store::open(span)?, None)
        };
        let free = Ranges::new(0..size).into();
        Ok(Arc::new(Self { sort, start, store: store.into(), free, _span: span }))
    }

    fn carve(self: Arc<Self>, size: u64) -> Option<Site> {
        let offset = self.free.lock().unwrap().take(size, ALIGNMENT)?;
        let (start, view) = (self.start + offset, View { store: self.store.clone(), offset });
        Some(Site { start, view, tenure: Tenure::Lot(Lot { chunk: self, offset, size }) })
    }
}

/// A context's chunks for small blocks.
#[derive(Default)]
pub struct Chunks(Vec<Weak<Chunk>>);

impl Chunks {
    fn place(&mut self, sort: Sort, device: Device, size: u64) -> Outcome<Site> {
        let size = size.checked_next_multiple_of(ALIGNMENT).ok_or(OUT_OF_MEMORY)?;
        let small = size < GRANULE;
        let alike = self.0.iter().rev().filter_map(Weak::upgrade).filter(|c| c.sort == sort);
        if let Some(site) = alike.take_while(|_| small).find_map(|chunk| chunk.carve(size)) {
            return Ok(site);
        }
        let chunk = Chunk::new(sort, device, size)?;
        if small {
            self.0.retain(|chunk| chunk.strong_count() > 0);
            self.0.push(Arc::downgrade(&chunk));
        }
        chunk.carve(size).ok_or(OUT_OF_MEMORY)
    }
}

/// Where a managed block is now. It moves whole.
#[derive(Default)]
pub struct Residency {
    on: Option<(Device, u64)>,
    pub read_mostly: bool,
}

impl Residency {
    pub fn move_to(&mut self, device: Option<Device>, size: u64) {
        if let Some((device, size)) = self.on {
            device.migrate(-(size as i64));
        }
        self.on = device.inspect(|device| device.migrate(size as i64)).map(|device| (device, size));
    }
}

impl Drop for Residency {
    fn drop(&mut self) {
        self.move_to(None, 0);
    }
}

impl Driver {
    pub fn allocate(&mut self, context: Handle, kind: Kind, size: u64) -> Outcome<u64> {
        let sort = match kind {
            Kind::Pinned(flags) => Sort::Pinned(flags),
            Kind::Managed(_) => Sort::Managed,
            _ => Sort::Device,
        };
        let owner = self.context(context)?;
        let device = owner.device;
        let site = owner.chunks.place(sort, device, size)?;
        Ok(self.blocks.add(site, size, kind, context, device))
    }
}
