//! Plain, pitched, pinned and managed allocations.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, PAGE, Request};
use vramkeeper_runtime::Sort;
use vramkeeper_runtime::allocate::{Allocation, allocate};

use super::context;
use super::prelude::*;

/// The flags that `cuMemHostAlloc` takes.
pub const HOST_FLAGS: u32 = host::PORTABLE | host::DEVICE_MAP | host::WRITE_COMBINED;

/// The driver's verdict on allocating or freeing from this thread now. Freeing null waits for
/// nothing, yet fails as any allocation would: under a capture, after a fault, in a dead context.
#[inline]
pub fn permitted() -> Result<(), Fault> {
    match cuMemFree_v2(Address(0)) {
        Status::INVALID_VALUE => Ok(()),
        status => status.result(),
    }
}

/// `cuMemAlloc`.
#[inline(always)]
pub fn plain(out: Out<Address>, size: Bytes, call: impl Call) -> Status {
    serve(out, Some(Sort::Device), Request::of(size), call)
}

/// `cuMemAllocPitch`.
pub fn pitched(
    (out, pitch_out): (Out<Address>, Out<Bytes>),
    (width, height, element): (Bytes, u64, u32),
    call: impl Call,
) -> Status {
    let valid = matches!(element, 4 | 8 | 16) && !pitch_out.is_null();
    let Some(context) = context::current().filter(|_| valid) else { return call() };
    let pitch = width.round_up(Bytes(context.card.attribute(attribute::TEXTURE_ALIGNMENT).max(1)));
    let Some(size) = pitch.0.checked_mul(height).filter(|_| pitch != Bytes::MAX) else {
        return call();
    };
    let before = pitch_out.get();
    pitch_out.set(pitch);
    let status = plain(out, Bytes(size), call);
    if !status.is_ok() {
        pitch_out.set(before);
    }
    status
}

/// `cuMemAllocHost` and `cuMemHostAlloc`.
#[inline]
pub fn pinned(out: Out<Address>, size: Bytes, flags: u32, call: impl Call) -> Status {
    if flags & !HOST_FLAGS != 0 {
        return call();
    }
    let sort = if flags & host::WRITE_COMBINED == 0 { Sort::Pinned } else { Sort::WriteCombined };
    serve(out, Some(sort), Request { marks: flags, ..Request::of(size) }, call)
}

/// `cuMemAllocManaged`. All of it is charged, since all of it may move to the card.
pub fn managed(out: Out<Address>, size: Bytes, call: impl Call) -> Status {
    serve(out, None, Request::of(size), call)
}

/// `cuMemHostRegister`.
pub fn register(start: Address, size: Bytes, flags: u32, call: impl Call) -> Status {
    let Some(context) = context::current().filter(|_| flags & host::IO_MEMORY == 0) else {
        return Pointer::unless_ours(start, || call().result()).into();
    };
    let entry = context.entry(Kind::Pinned, size, Cost::Exactly(size.round_up(Bytes::kib(4))));
    let register = || VENDOR.allocations.admit(entry, || call().result().map(|()| start.0));
    Pointer::unless_ours(start, register).into()
}

/// Without a sort, the memory is managed.
#[inline(always)]
fn serve(out: Out<Address>, sort: Option<Sort>, request: Request, call: impl Call) -> Status {
    let is_wrong = out.is_null() || request.size == Bytes::ZERO;
    let Some(context) = context::current().filter(|_| !is_wrong) else { return call() };
    let (kind, cost) = (sort.map_or(Kind::Managed, Sort::kind), Cost::Pages(PAGE));
    let allocation = Allocation { kind, sort, request, cost, has_contents: false };
    let by_driver = || call().result().map(|()| out.get());
    // SAFETY: the program's call allocates what the hook's row says that it does.
    let outcome = permitted().and_then(|()| unsafe { allocate(context, allocation, by_driver) });
    match outcome {
        Ok(start) => out.set(start),
        Err(Fault::OutOfMemory) => out.set(Address(0)),
        Err(_) => {}
    }
    outcome.into()
}
