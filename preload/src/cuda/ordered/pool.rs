//! Stream-ordered allocations and their pools.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::settings;
use vramkeeper_cuda::pool_attribute::{RELEASE_THRESHOLD, RESERVED, RESERVED_HIGH};

use super::driver_pool::{self, Charged};
use super::own;
use crate::cuda::card;
use crate::cuda::prelude::*;
use crate::cuda::{capture, context};

/// `cuMemAllocAsync`, or with a pool, `cuMemAllocFromPoolAsync`.
#[inline]
pub fn allocate(
    out: Out<Address>,
    size: Bytes,
    (pool, stream): (Option<MemPool>, Stream),
    call: impl Call,
) -> Status {
    // Under a capture this only adds a node, which is charged when the graph runs.
    if out.is_null() || size == Bytes::ZERO || capture::is_capturing(stream) {
        return call();
    }
    let Some(charged) = pool.or_else(|| current_pool(stream)).and_then(charged_pool) else {
        return call();
    };
    if charged.charge.account.shares_card()
        && let Some(status) = own::allocate(out, size, (charged, stream))
    {
        return status;
    }
    let undo = || {
        cuMemFreeAsync(out.take(), stream);
        cuStreamSynchronize(stream);
    };
    match charged.supply(charged.charge.begin(size), call, undo) {
        Ok(pending) => {
            VENDOR.allocations.enter_within(out.get().0, pending);
            if let Some(fill) = settings::get().fill {
                // SAFETY: the block is new, and the stream gets to this right after allocating it.
                unsafe { cuMemsetD8Async(out.get(), fill.byte(), size.0, stream) };
            }
            Status::SUCCESS
        }
        Err(fault) => {
            if fault == Fault::OutOfMemory {
                out.set(Address(0));
            }
            fault.into()
        }
    }
}

#[inline(always)]
fn current_pool(stream: Stream) -> Option<MemPool> {
    let ordinal = match card::all() {
        [only] => only.ordinal(),
        _ => card_of(stream)?,
    };
    ask(|pool| cuDeviceGetMemPool(pool, ordinal)).ok()
}

fn card_of(stream: Stream) -> Option<Ordinal> {
    ask(|ordinal| cuStreamGetDevice(stream, ordinal)).ok().or_else(|| {
        // That call came with CUDA 12.8.
        let of_stream = ask(|context| cuStreamGetCtx(stream, context)).ok()?;
        let by_driver = || context::with_current(of_stream, || ask(cuCtxGetDevice)).ok();
        context::find(of_stream).map(|context| context.device).or_else(by_driver)
    })
}

/// Nothing for a pool that another process owns.
#[inline]
fn charged_pool(pool: MemPool) -> Option<&'static Charged> {
    thread_local!(static LAST: Cell<Option<&'static Charged>> = const { Cell::new(None) });
    LAST.with(|last| {
        last.get().filter(|charged| pool.0 != 0 && charged.pool() == pool).or_else(|| {
            last.set(driver_pool::find(pool).or_else(|| enter_default(pool)));
            last.get()
        })
    })
}

#[cold]
fn enter_default(pool: MemPool) -> Option<&'static Charged> {
    let owns = |card: &&Card| ask(|own| cuDeviceGetDefaultMemPool(own, card.ordinal())) == Ok(pool);
    let card = context::current()
        .map(|context| context.card)
        .into_iter()
        .chain(card::all().iter().copied())
        .find(owns)?;
    Some(driver_pool::enter(pool, card, Kind::StreamOrdered, |charged| {
        let untouched = || {
            ask(|value| cuMemPoolGetAttribute(pool, RELEASE_THRESHOLD, value)) == Ok(Bytes::ZERO)
        };
        let warm = || cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &Bytes::MAX).is_ok();
        let kept_warm = settings::get().pool && capture::relaxed(|| untouched() && warm());
        charged.kept_warm.store(kept_warm, Relaxed);
    }))
}

/// `cuMemPoolCreate`.
pub fn create(out: Out<MemPool>, properties: Option<&PoolProperties>, call: impl Call) -> Status {
    let status =
        obtain(out, properties.map(|properties| (properties.location, properties.kind)), call);
    // Only the driver can share a pool between processes, or keep it to a size.
    if status.is_ok() && properties.is_some_and(|it| it.handle_types != 0 || it.rest != [0; 9]) {
        own::leave_to_driver(out.get());
    }
    status
}

/// A call that gives the pool of a location.
pub fn obtain(out: Out<MemPool>, place: Option<(Location, u32)>, call: impl Call) -> Status {
    let status = call();
    if let (Status::SUCCESS, Some((location, allocation_type))) = (status, place)
        && let Some(card) = card::at(location)
        && charged_pool(out.get()).is_none()
    {
        let kind = match (allocation_type, location.ordinal()) {
            (flag::ALLOCATION_PINNED, Some(_)) => Kind::StreamOrdered,
            (flag::ALLOCATION_PINNED, None) => Kind::Pinned,
            _ => Kind::Managed,
        };
        driver_pool::enter(out.get(), card, kind, |_| ());
    }
    status
}

/// `cuMemPoolDestroy`.
pub fn destroy(pool: MemPool, call: impl Call) -> Status {
    let status = driver_pool::find(pool).map_or_else(call, |charged| charged.destroy(call));
    status.is_ok().then(|| own::pool_destroyed(pool));
    status
}

/// `cuMemPoolTrimTo`.
pub fn trim(pool: MemPool, call: impl Call) -> Status {
    let status = call();
    driver_pool::find(pool).inspect(|charged| _ = charged.settle());
    status.is_ok().then(|| own::trim(pool));
    status
}

/// `cuMemPoolGetAttribute`.
pub fn attribute(pool: MemPool, attribute: u32, out: Out<Bytes>, call: impl Call) -> Status {
    let status = drivers_attribute(pool, attribute, out, call);
    if let Some(ours) = own::attribute(pool, attribute).filter(|_| status.is_ok()) {
        out.set(out.get() + ours);
    }
    status
}

fn drivers_attribute(pool: MemPool, attribute: u32, out: Out<Bytes>, call: impl Call) -> Status {
    let Some(charged) = driver_pool::find(pool).filter(|charged| charged.kept_warm.load(Relaxed))
    else {
        return call();
    };
    if attribute == RESERVED {
        // The driver would have let go of this at the last synchronisation.
        charged.trim(Bytes::ZERO);
    }
    let status = call();
    if status.is_ok() && attribute == RELEASE_THRESHOLD {
        out.set(Bytes::ZERO);
    }
    status
}

/// `cuMemPoolSetAttribute`.
pub fn set_attribute(pool: MemPool, attribute: u32, call: impl Call) -> Status {
    own::reset_high_mark(pool, attribute);
    // The pool is entered first, or a threshold of zero would later pass for an untouched one.
    let Some(charged) = charged_pool(pool).filter(|charged| charged.kept_warm.load(Relaxed)) else {
        return call();
    };
    if matches!(attribute, RELEASE_THRESHOLD | RESERVED_HIGH) {
        charged.trim(Bytes::ZERO);
    }
    let status = call();
    if status.is_ok() && attribute == RELEASE_THRESHOLD {
        charged.kept_warm.store(false, Relaxed);
    }
    status
}
