//! Questions about pointers. For our memory the driver would describe the whole segment, so its
//! answers are corrected to describe the program's own block.

use std::ffi::c_void;

use vramkeeper_core::pool::{Block, PAGE};
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::context::{self, Context};
use super::driver::*;
use super::ipc;
use super::memory::{POOLS, Sort};

/// `CUpointer_attribute`.
mod which {
    pub const CONTEXT: u32 = 1;
    pub const HOST_POINTER: u32 = 4;
    pub const SYNC_MEMOPS: u32 = 6;
    pub const BUFFER_ID: u32 = 7;
    pub const LEGACY_IPC: u32 = 10;
    pub const RANGE_START: u32 = 11;
    pub const RANGE_SIZE: u32 = 12;
    pub const HANDLE_TYPES: u32 = 14;
    pub const RDMA: u32 = 15;
    pub const ACCESS: u32 = 16;
    pub const MAPPING_SIZE: u32 = 18;
    pub const MAPPING_START: u32 = 19;
    pub const DECOMPRESS: u32 = 21;
}

/// A block's marks are its `cuMemHostAlloc` flags and this.
const SYNC_MEMOPS: u32 = 1 << 8;

/// What an address is to us.
#[derive(Clone, Copy)]
pub enum Pointer {
    /// The driver's business.
    Foreign,
    /// In memory of ours but in no block. To the program that is an unknown address.
    Vacant,
    Live(Live),
}

#[derive(Clone, Copy)]
pub struct Live {
    pub block: Block,
    pub context: &'static Context,
    pub sort: Sort,
    /// Opened from another process's IPC handle.
    pub imported: bool,
}

impl Live {
    pub fn syncs_memops(&self) -> bool {
        self.block.marks & SYNC_MEMOPS != 0
    }

    /// Corrects an attribute that the driver has written.
    fn correct(&self, attribute: u32, out: Out<c_void>) {
        let Block { start, size, id, .. } = self.block;
        let on_device = self.sort == Sort::Device;
        // SAFETY: each attribute below has the width that the driver itself writes for it.
        let (wide, narrow) = unsafe { (out.typed::<u64>(), out.typed::<u32>()) };
        match attribute {
            which::CONTEXT => wide.set(self.context.handle().0),
            which::SYNC_MEMOPS => narrow.set(self.syncs_memops().into()),
            which::BUFFER_ID => wide.set(id),
            which::LEGACY_IPC => narrow.set((on_device && !self.imported).into()),
            which::RANGE_START => wide.set(start.0),
            which::RANGE_SIZE => wide.set(size.0),
            which::HANDLE_TYPES => wide.set(0),
            which::RDMA if self.imported => narrow.set(0),
            which::ACCESS if on_device && context::current().is_none() => narrow.set(READ_WRITE),
            which::MAPPING_SIZE => wide.set(size.round_up(PAGE).0),
            which::MAPPING_START => wide.set(start.0 - start.0 % PAGE.0),
            which::DECOMPRESS => narrow.set((on_device && !self.imported).into()),
            _ => {}
        }
    }
}

impl Pointer {
    #[inline]
    pub fn at(address: Address) -> Pointer {
        let Some(place) = POOLS.find(address) else { return ipc::opened_at(address) };
        let memory = place.pool.backend();
        place.block().map_or(Pointer::Vacant, |block| {
            Pointer::Live(Live {
                block,
                context: memory.context,
                sort: memory.sort,
                imported: false,
            })
        })
    }

    pub fn is_ours(address: Address) -> bool {
        !matches!(Pointer::at(address), Pointer::Foreign)
    }
}

/// An address that the driver does not know, to get its very answer for such addresses.
fn unknown() -> Address {
    static NOBODYS: u64 = 0;
    Address::of(&NOBODYS)
}

/// Asks the driver about an address, or about an unknown one in place of a vacant one.
#[inline]
fn query(
    address: Address,
    ask: impl FnOnce(Address) -> Status,
    correct: impl FnOnce(Live),
) -> Status {
    let pointer = Pointer::at(address);
    let status = ask(if matches!(pointer, Pointer::Vacant) { unknown() } else { address });
    if let (Status::SUCCESS, Pointer::Live(live)) = (status, pointer) {
        correct(live);
    }
    status
}

/// Fails a call on our memory as the driver fails it on plain memory: with the context's own
/// error if it has one, and otherwise as an invalid value.
#[cold]
pub fn invalid(address: Address) -> Status {
    match cuMemGetAddressRange_v2(&mut Address(0), &mut Bytes(0), address) {
        Status::SUCCESS | Status(500) => Status::INVALID_VALUE,
        status => status,
    }
}

/// `cuPointerGetAttribute`.
pub fn attribute(
    out: Out<c_void>,
    attribute: u32,
    address: Address,
    ask: impl FnOnce(Address) -> Status,
) -> Status {
    query(address, ask, |live| live.correct(attribute, out))
}

/// `cuPointerGetAttributes`.
///
/// # Safety
/// If the driver accepts them, `attributes` and `outs` must each hold `count` elements.
pub unsafe fn attributes(
    (count, attributes, outs): (u32, *const u32, *const Out<c_void>),
    address: Address,
    ask: impl FnOnce(Address) -> Status,
) -> Status {
    // SAFETY: the caller's promise; this is only called once the driver has succeeded.
    let each = || (0..count as usize).map(|at| unsafe { (*attributes.add(at), *outs.add(at)) });
    let ask = |asked| {
        let status = ask(asked);
        if status.is_ok() && asked != address {
            // An unknown address is taken for host memory, and given back as its host pointer.
            for (_, out) in each().filter(|&(attribute, _)| attribute == which::HOST_POINTER) {
                // SAFETY: this attribute is a pointer.
                unsafe { out.typed() }.set(address);
            }
        }
        status
    };
    query(address, ask, |live| each().for_each(|(attribute, out)| live.correct(attribute, out)))
}

/// `cuPointerSetAttribute`.
pub fn set_attribute(
    value: Option<&u32>,
    attribute: u32,
    address: Address,
    call: impl Call,
) -> Status {
    if !Pointer::is_ours(address) {
        return call();
    }
    let Some(&value) = value.filter(|_| attribute == which::SYNC_MEMOPS) else {
        return Status::INVALID_VALUE;
    };
    let change = |marks| if value == 0 { marks & !SYNC_MEMOPS } else { marks | SYNC_MEMOPS };
    let marked =
        POOLS.find(address).map_or_else(|| ipc::mark(address, change), |place| place.mark(change));
    if marked.is_some() { Status::SUCCESS } else { Status::INVALID_VALUE }
}

/// `cuMemGetAddressRange`.
pub fn range(
    (start, size): (Out<Address>, Out<Bytes>),
    address: Address,
    ask: impl FnOnce(Address) -> Status,
) -> Status {
    query(address, ask, |live| {
        start.set(live.block.start);
        size.set(live.block.size);
    })
}

/// `cuMemHostGetFlags`.
pub fn host_flags(out: Out<u32>, address: Address, ask: impl FnOnce(Address) -> Status) -> Status {
    query(as_host(address), ask, |live| out.set(live.block.marks & host::ALL | host::DEVICE_MAP))
}

/// `cuMemHostGetDevicePointer`.
pub fn device_pointer(address: Address, ask: impl FnOnce(Address) -> Status) -> Status {
    query(as_host(address), ask, drop)
}

/// The driver answers questions about host memory for mapped device memory too, but not for plain.
fn as_host(address: Address) -> Address {
    match Pointer::at(address) {
        Pointer::Live(Live { sort: Sort::Device, .. }) => unknown(),
        _ => address,
    }
}

/// `cuMemHostUnregister`.
pub fn unregister(address: Address, ask: impl Fn(Address) -> Status + Copy) -> Status {
    match Pointer::at(address) {
        Pointer::Foreign => {
            super::allocate::LEDGER.free(address.0, || ask(address).result()).into()
        }
        Pointer::Vacant => ask(unknown()),
        Pointer::Live(_) => invalid(address),
    }
}

/// `cuMemGetHandleForAddressRange`, which takes whole host pages of one block.
pub fn export_range(start: Address, size: Bytes, call: impl Call) -> Status {
    let whole_pages = |block: Block| Block { size: block.size.round_up(Bytes::kib(4)), ..block };
    match Pointer::at(start) {
        Pointer::Foreign => {
            super::vmm::share_range(start, size);
            call()
        }
        Pointer::Live(live) if whole_pages(live.block).holds(start, size) => call(),
        _ => invalid(start),
    }
}
