//! The table of every address that the driver knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramkeeper_sim_card::machine::MAX_CARDS;

use super::plain::{Lot, Residency};
use super::space::Span;
use super::store::Store;
use crate::abi::{Handle, READ_WRITE};
use crate::api::ipc::IpcHandle;
use crate::card::Device;
use crate::driver::{Driver, new_handle};
use crate::error::{INVALID_VALUE, Outcome};

pub enum Kind {
    Device,
    /// With the flags that it was allocated with.
    Pinned(u32),
    Registered(u32),
    Managed(Residency),
    /// From this pool.
    Ordered(Handle),
    /// From an allocation node.
    Graph,
    Mapped(Mapping),
    /// Opened through legacy IPC.
    Opened {
        opens: u32,
        handle: IpcHandle,
    },
    /// A variable of this module, or for zero the memory of an array.
    Global(Handle),
}

pub struct Mapping {
    pub physical: Handle,
    pub access: [u32; MAX_CARDS],
}

/// A block's bytes. Queued work holds this weakly, and so finds out if the block has gone.
pub struct View {
    pub store: Arc<Store>,
    pub offset: u64,
}

/// What keeps a block's addresses its own.
pub enum Tenure {
    Lot(#[expect(dead_code, reason = "held for its drop")] Lot),
    Span(#[expect(dead_code, reason = "held for its drop")] Span),
    /// They belong to a reservation, a pool or the program.
    Lent,
}

pub struct Block {
    pub start: u64,
    pub size: u64,
    pub kind: Kind,
    /// Zero if it belongs to no context.
    pub context: Handle,
    pub device: Device,
    pub id: u64,
    pub sync_memops: bool,
    pub view: Arc<View>,
    _tenure: Tenure,
}

/// Where a new block lies.
pub struct Site {
    pub start: u64,
    pub view: View,
    pub tenure: Tenure,
}

impl Site {
    pub fn lent(start: u64, store: Arc<Store>) -> Self {
        Self { start, view: View { store, offset: 0 }, tenure: Tenure::Lent }
    }

    /// New addresses for part of a store.
    pub fn within(store: Arc<Store>, offset: u64) -> Outcome<Self> {
        let span = Span::new(store.size)?;
        Ok(Self {
            start: span.start + offset,
            view: View { store, offset },
            tenure: Tenure::Span(span),
        })
    }
}

impl Block {
    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.kind, Kind::Pinned(_) | Kind::Registered(_))
    }
}

#[derive(Default)]
pub struct Blocks(BTreeMap<u64, Block>);

impl Blocks {
    pub fn add(
        &mut self,
        site: Site,
        size: u64,
        kind: Kind,
        context: Handle,
        device: Device,
    ) -> u64 {
        let (start, view, id) = (site.start, Arc::new(site.view), new_handle());
        let sync_memops = matches!(kind, Kind::Managed(_));
        let block = Block {
            start,
            size,
            kind,
            context,
            device,
            id,
            sync_memops,
            view,
            _tenure: site.tenure,
        };
        self.0.insert(start, block);
        start
    }

    /// The block that contains the address.
    pub fn find(&self, address: u64) -> Outcome<&Block> {
        self.overlapping(address, 1).ok_or(INVALID_VALUE)
    }

    pub fn find_mut(&mut self, address: u64) -> Outcome<&mut Block> {
        let start = self.find(address)?.start;
        self.0.get_mut(&start).ok_or(INVALID_VALUE)
    }

    pub fn starting_at(&self, start: u64) -> Outcome<&Block> {
        self.0.get(&start).ok_or(INVALID_VALUE)
    }

    /// The last block that shares an address with the range.
    pub fn overlapping(&self, start: u64, size: u64) -> Option<&Block> {
        let (_, block) = self.0.range(..start.saturating_add(size)).next_back()?;
        (block.end() > start).then_some(block)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.0.values_mut()
    }

    pub fn remove(&mut self, start: u64) -> Outcome<Block> {
        self.0.remove(&start).ok_or(INVALID_VALUE)
    }

    pub fn retain(&mut self, keep: impl Fn(&Block) -> bool) {
        self.0.retain(|_, block| keep(block));
    }
}

impl Driver {
    /// The access flags that kernels in `context` have to the block.
    pub fn access(&self, block: &Block, context: Handle) -> u32 {
        let user = self.contexts.get(&context);
        let device = user.map_or(block.device, |user| user.device);
        let allowed = match &block.kind {
            Kind::Mapped(mapping) => return user.map_or(0, |_| mapping.access[device.index()]),
            Kind::Ordered(pool) => return self.pools[pool].access[device.index()],
            Kind::Pinned(_) | Kind::Registered(_) | Kind::Managed(_) => true,
            Kind::Opened { .. } if block.context == context => true,
            _ => {
                block.device == device
                    || user.is_some_and(|user| user.peers.contains(&block.context))
            }
        };
        if allowed { READ_WRITE } else { 0 }
    }
}
