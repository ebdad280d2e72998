//! Arrays and mipmapped arrays, laid out as plain rows.

use std::sync::Arc;

use super::block::{Kind, View};
use super::store::Store;
use crate::abi::Handle;
use crate::driver::{self, Driver};
use crate::error::{INVALID_HANDLE, INVALID_VALUE, Outcome, valid};

const LAYERED: u32 = 0x01;
const CUBEMAP: u32 = 0x04;
const SPARSE: u32 = 0x40;
pub const DEFERRED_MAPPING: u32 = 0x80;
pub const ARRAY_ALIGNMENT: u64 = 64 << 10;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

impl Descriptor {
    fn check(&self) -> Outcome {
        let most = if self.depth > 0 { 16384 } else { 131072 };
        valid((1..=most).contains(&self.width) && self.height <= most && self.depth <= most)?;
        valid(self.height > 0 || self.depth == 0 || self.flags & LAYERED != 0)?;
        valid([1, 2, 4].contains(&self.channels) && self.channel_size() > 0)
    }

    fn channel_size(&self) -> u64 {
        match self.format {
            0x01 | 0x08 => 1,
            0x02 | 0x09 | 0x10 => 2,
            0x03 | 0x0a | 0x20 => 4,
            _ => 0,
        }
    }

    pub fn row_size(&self) -> u64 {
        self.width * self.channel_size() * u64::from(self.channels)
    }

    fn size(&self) -> u64 {
        self.row_size().next_multiple_of(64) * self.height.max(1) * self.depth.max(1)
    }

    fn level(&self, level: u32) -> Self {
        let halved = |extent: u64| (extent >> level).max(extent.min(1));
        let depth =
            if self.flags & (LAYERED | CUBEMAP) == 0 { halved(self.depth) } else { self.depth };
        Self { width: halved(self.width), height: halved(self.height), depth, ..*self }
    }
}

pub struct Array {
    pub context: Handle,
    pub descriptor: Descriptor,
    pub size: u64,
    pub view: Arc<View>,
    /// The arrays of a mipmapped one's levels.
    pub levels: Vec<Handle>,
    /// The device block that stands for its share of the card.
    backing: Option<u64>,
}

impl Driver {
    pub fn array(&self, handle: Handle) -> Outcome<&Array> {
        self.arrays.get(&handle).ok_or(if handle == 0 { INVALID_VALUE } else { INVALID_HANDLE })
    }

    pub fn create_array(&mut self, descriptor: Descriptor, levels: Option<u32>) -> Outcome<Handle> {
        let context = self.current()?;
        descriptor.check()?;
        let most = descriptor.width.max(descriptor.height).max(descriptor.depth).ilog2() + 1;
        let shapes = (0..levels.unwrap_or(1).clamp(1, most)).map(|level| descriptor.level(level));
        let size: u64 = shapes.clone().map(|shape| shape.size()).sum();
        let backed = descriptor.flags & (SPARSE | DEFERRED_MAPPING) == 0;
        let backing = backed.then(|| self.allocate(context, Kind::Global(0), size)).transpose()?;
        let array = |descriptor: Descriptor, levels, backing| {
            let view = View { store: Store::hidden(descriptor.size(), None).into(), offset: 0 };
            Array { context, descriptor, size, view: view.into(), levels, backing }
        };
        let level = |shape| driver::register(&mut self.arrays, array(shape, Vec::new(), None));
        let levels = shapes.filter(|_| levels.is_some()).map(level).collect();
        Ok(driver::register(&mut self.arrays, array(descriptor, levels, backing)))
    }

    pub fn destroy_array(&mut self, handle: Handle) -> Outcome {
        let array = self.arrays.remove(&handle).ok_or(INVALID_HANDLE)?;
        array.levels.iter().for_each(|level| _ = self.arrays.remove(level));
        array.backing.map_or(Ok(()), |start| self.blocks.remove(start).map(drop))
    }
}
