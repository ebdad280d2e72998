//! Physical handles, and their journey to other processes.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::block::Kind;
use super::store::Store;
use crate::abi::{AllocationProperties, Handle, Location, POSIX_FILE_DESCRIPTOR};
use crate::card::Device;
use crate::driver::Driver;
use crate::error::{INVALID_DEVICE, INVALID_VALUE, OPERATING_SYSTEM, Outcome, UNKNOWN, valid};

/// An exported file ends with this, the card (or `HOST`), and whether it is RDMA capable.
const MAGIC: [u8; 6] = *b"simVMM";
const HOST: u8 = u8::MAX;

pub struct Physical {
    pub store: Arc<Store>,
    pub properties: AllocationProperties,
    /// `None` for host memory.
    pub device: Option<Device>,
    pub references: u32,
    pub mappings: u32,
}

impl Physical {
    pub fn new(
        store: Arc<Store>,
        properties: AllocationProperties,
        device: Option<Device>,
    ) -> Self {
        Self { store, properties, device, references: 1, mappings: 0 }
    }

    pub fn export(&self) -> Outcome<File> {
        let card = self.device.map_or(HOST, |device| device.card() as u8);
        let trailer = [&MAGIC[..], &[card, self.properties.rdma_capable]].concat();
        let file = self.store.share()?;
        let copy = file.write_all_at(&trailer, self.store.size).and_then(|()| file.try_clone());
        copy.map_err(|_| OPERATING_SYSTEM)
    }
}

impl Driver {
    /// A handle that the program has not released.
    pub fn physical(&mut self, handle: Handle) -> Outcome<&mut Physical> {
        self.physicals.get_mut(&handle).filter(|p| p.references > 0).ok_or(INVALID_VALUE)
    }

    /// Like the real driver's, a released handle's value comes back for a later one.
    pub fn add_physical(&mut self, physical: Physical) -> Handle {
        let handle = self.physicals.last_key_value().map_or(1 << 40, |(last, _)| last + 0x10);
        self.physicals.insert(handle, physical);
        handle
    }

    pub fn drop_if_unused(&mut self, handle: Handle) {
        if self.physicals.get(&handle).is_some_and(|p| p.references + p.mappings == 0) {
            self.physicals.remove(&handle);
        }
    }

    pub fn import(&mut self, file: File) -> Outcome<Handle> {
        let inode = |file: &File| file.metadata().ok().map(|metadata| metadata.ino());
        let size = file.metadata().map_err(|_| UNKNOWN)?.len().saturating_sub(8);
        let mut trailer = [0; 8];
        if file.read_exact_at(&mut trailer, size).is_err() || trailer[..6] != MAGIC {
            return Err(UNKNOWN);
        }
        let [.., card, rdma_capable] = trailer;
        let device = Device::all().find(|device| device.card() == card as usize);
        let location = match device {
            Some(device) => Location { kind: Location::DEVICE, id: device.index() as i32 },
            None if card == HOST => Location { kind: Location::HOST_NUMA, id: 0 },
            None => return Err(INVALID_DEVICE),
        };
        let properties = AllocationProperties {
            kind: 1,
            handle_types: POSIX_FILE_DESCRIPTOR,
            location,
            rdma_capable,
            ..Default::default()
        };
        let mut stores = self.physicals.values().map(|physical| &physical.store);
        let own = stores.find(|store| store.file().and_then(inode) == inode(&file)).cloned();
        let store = own.unwrap_or_else(|| Store::imported(file, size).into());
        Ok(self.add_physical(Physical::new(store, properties, device)))
    }

    /// The starts of the mappings in the range, none of which may cross its ends.
    pub fn mappings(&self, start: u64, size: u64) -> Outcome<Vec<u64>> {
        let (mut starts, mut left) = (Vec::new(), size);
        while let Some(block) = self.blocks.overlapping(start, left).filter(|_| left > 0) {
            valid(matches!(block.kind, Kind::Mapped(_)))?;
            valid(block.start >= start && block.end() - start <= size)?;
            starts.push(block.start);
            left = block.start - start;
        }
        Ok(starts)
    }

    pub fn reservation(&self, start: u64, size: u64) -> Outcome<(u64, u64)> {
        let (_, span) = self.reservations.range(..=start).next_back().ok_or(INVALID_VALUE)?;
        valid(span.covers(start, size)).map(|()| (span.start, span.size))
    }
}
