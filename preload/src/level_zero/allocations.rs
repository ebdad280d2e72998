//! Device, host and shared allocations: from a pool where that makes no difference to the
//! program, and otherwise from the driver, charged and counted.

use std::ffi::c_void;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, Entry, Ledger, PAGE, Request};
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_core::{say, settings};
use vramkeeper_ze::*;

use super::cards::{self, Device};
use super::driver::{self, attempt, refusal};
use super::{backend, frees, queues};

/// The allocations that the driver serves.
pub static UNPOOLED: Ledger = Ledger::new();

/// The driver's page for allocations below [`PAGE`].
const SMALL_PAGE: Bytes = Bytes::kib(64);

/// What a descriptor asks for beyond size and alignment.
#[derive(Clone, Copy, Default)]
pub struct Wishes {
    /// It may exceed the device's largest allocation.
    relaxed: bool,
    /// Caching or placement that pooled memory does not have.
    biased: bool,
    /// Import, export, compression, or anything else that we do not know. The contents of such
    /// memory may matter from the start.
    extended: bool,
}

impl Wishes {
    /// # Safety
    /// `extensions` is null or starts a valid chain.
    unsafe fn read(flags: u32, cached: u32, extensions: *mut c_void) -> Wishes {
        // The specification defines four flags at most; higher ones are a vendor's.
        let mut wishes =
            Wishes { relaxed: false, biased: flags & !cached != 0, extended: flags > 0xf };
        // SAFETY: the caller vouches for the chain, and a member is of the type that it states.
        unsafe {
            for (kind, member) in chain(extensions) {
                let relaxed = kind == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC
                    && (*member.cast::<ze_relaxed_allocation_limits_exp_desc_t>()).flags
                        == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
                wishes.relaxed |= relaxed;
                wishes.extended |= !relaxed;
            }
        }
        wishes
    }

    /// Intel's driver takes a null descriptor for the default one, and the validation layer
    /// rejects it; the pool leaves that verdict to them.
    const UNSTATED: Wishes = Wishes { relaxed: false, biased: true, extended: false };

    /// # Safety
    /// `desc` is null or a valid descriptor.
    pub unsafe fn for_device(desc: *const ze_device_mem_alloc_desc_t) -> Wishes {
        // SAFETY: the caller vouches for the descriptor.
        unsafe {
            let Some(desc) = desc.as_ref() else { return Wishes::UNSTATED };
            let wishes = Wishes::read(desc.flags, ZE_DEVICE_MEM_ALLOC_FLAG_BIAS_CACHED, desc.pNext);
            let odd = desc.ordinal != 0 || desc.stype != ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC;
            Wishes { biased: wishes.biased || odd, ..wishes }
        }
    }

    /// # Safety
    /// `desc` is null or a valid descriptor.
    pub unsafe fn for_host(desc: *const ze_host_mem_alloc_desc_t) -> Wishes {
        // SAFETY: the caller vouches for the descriptor.
        unsafe {
            let Some(desc) = desc.as_ref() else { return Wishes::UNSTATED };
            let wishes = Wishes::read(desc.flags, ZE_HOST_MEM_ALLOC_FLAG_BIAS_CACHED, desc.pNext);
            let odd = desc.stype != ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC;
            Wishes { biased: wishes.biased || odd, ..wishes }
        }
    }

    pub fn and(self, other: Wishes) -> Wishes {
        Wishes { extended: self.extended || other.extended, ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Order {
    pub kind: Kind,
    pub context: Handle,
    /// Null for host memory, and for shared memory that is no one device's.
    pub device: Handle,
    pub size: Bytes,
    pub alignment: Bytes,
    pub wishes: Wishes,
}

/// Answers an allocation call. `call` has the driver answer it, and write to `out`.
///
/// # Safety
/// `out` is null or writable.
#[inline]
pub unsafe fn allocate(order: Order, out: *mut Address, call: impl Fn() -> Status) -> Status {
    let aligned = order.alignment == Bytes::ZERO || order.alignment.0.is_power_of_two();
    let nameless = order.context == Handle::NULL
        || (order.kind == Kind::Device && order.device == Handle::NULL);
    if out.is_null() || order.size == Bytes::ZERO || nameless {
        return call();
    }
    let device = match order.device {
        Handle::NULL => cards::for_host().ok_or(None),
        handle => cards::device(handle).map_err(Some),
    };
    let device = match device {
        Ok(device) => device,
        // With no device listed yet, there is no card to charge.
        Err(error) => return error.unwrap_or_else(call),
    };
    // SAFETY: the caller vouches for `out`, which the driver has written if it succeeds.
    let by_driver = || attempt(call()).map(|()| unsafe { out.read() });
    let doubtful = !aligned || (order.size > device.largest && !order.wishes.relaxed);
    let start = match doubtful {
        true => charged_afterwards(order, device, by_driver),
        false => pooled(order, device).unwrap_or_else(|| charged(order, device, by_driver)),
    };
    // SAFETY: as above.
    unsafe { out.write(start.unwrap_or_default()) };
    status(start.map(|start| fill(order, start)).map_err(|fault| refusal(order.kind, fault)))
}

/// Nothing means that the driver should be asked.
#[inline]
fn pooled(order: Order, device: Device) -> Option<Result<Address, Fault>> {
    let Order { kind, size, alignment, wishes, .. } = order;
    let plain = kind != Kind::Managed && !wishes.biased && !wishes.extended;
    // Past the largest allocation, the driver may have to split memory in ways of its own.
    if !(plain && alignment <= PAGE && size <= device.largest && settings::get().pool) {
        return None;
    }
    let pool = backend::pool(order.context, device, kind)?;
    frees::collect_finished();
    match pool.allocate(Request { alignment: alignment.max(Bytes(1)), ..Request::of(size) }) {
        Err(Fault::Other(_) | Fault::Unsuited) => None,
        outcome => Some(outcome),
    }
}

/// What the driver takes for an allocation of its own.
pub fn page_for(size: Bytes) -> Bytes {
    if size < PAGE { SMALL_PAGE } else { PAGE }
}

fn charged(
    order: Order,
    device: Device,
    mut by_driver: impl FnMut() -> Result<Address, Fault>,
) -> Result<Address, Fault> {
    let Order { kind, size, .. } = order;
    // Intel's driver packs small allocations into shared pages.
    let cost = match page_for(size) {
        PAGE => Cost::Exactly(size.round_up(PAGE)),
        page => Cost::Pages(page),
    };
    let owner = order.context.0 as u64;
    let entry = Entry { account: device.card.account(), kind, size, owner, cost };
    frees::collect_finished();
    UNPOOLED.admit(entry, || by_driver().map(|start| start.0)).map(Address)
}

/// For a request that the driver should reject: its error comes before any quota's.
fn charged_afterwards(
    order: Order,
    device: Device,
    by_driver: impl FnOnce() -> Result<Address, Fault>,
) -> Result<Address, Fault> {
    let start = by_driver()?;
    charged(order, device, || Ok(start))
        .inspect_err(|_| _ = driver::zeMemFree(order.context, start))
}

/// Does what `--fill` asks.
#[inline]
fn fill(order: Order, start: Address) {
    let Some(fill) = settings::get().fill.filter(|_| !order.wishes.extended) else { return };
    let (byte, size) = (fill.byte(), order.size);
    if order.kind != Kind::Device {
        // SAFETY: host and shared memory is the host's to write, and nobody else has this yet.
        return unsafe { start.as_ptr::<u8>().write_bytes(byte, size.as_usize()) };
    }
    let filled = queues::with_own_list(order.context, order.device, |list| {
        let (no_event, no_waits) = (Handle::NULL, std::ptr::null());
        // SAFETY: the range is the new allocation, and the list is synchronous.
        check(unsafe {
            driver::zeCommandListAppendMemoryFill(
                list, start, &byte, 1, size, no_event, 0, no_waits,
            )
        })
    });
    if let Err(status) = filled {
        say!("a block of {size} was not filled: the driver answered {status:#x}");
    }
}
