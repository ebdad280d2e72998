//! Plain, pitched, pinned and managed allocations.

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, Entry, Ledger, PAGE, Request};
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::context::{self, Context};
use super::driver::*;
use super::fill;
use super::memory::Sort;

/// What the driver serves itself, by address.
pub static LEDGER: Ledger = Ledger::new();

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
#[inline]
pub fn plain(out: Out<Address>, size: Bytes, call: impl Call) -> Status {
    serve(out, Sort::Device, Request::of(size), call)
}

/// `cuMemAllocPitch`.
pub fn pitched(
    (out, pitch_out): (Out<Address>, Out<Bytes>),
    (width, height, element): (Bytes, u64, u32),
    call: impl Call,
) -> Status {
    let valid = matches!(element, 4 | 8 | 16) && !pitch_out.is_null();
    let Some(context) = context::current().filter(|_| valid) else { return call() };
    let pitch =
        width.round_up(Bytes(context.device.attribute(attribute::TEXTURE_ALIGNMENT).max(1)));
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
    if flags & !host::ALL != 0 {
        return call();
    }
    let sort = if flags & host::WRITE_COMBINED == 0 { Sort::Pinned } else { Sort::WriteCombined };
    serve(out, sort, Request { marks: flags, ..Request::of(size) }, call)
}

/// `cuMemAllocManaged`. All of it is charged, since all of it may move to the card.
pub fn managed(out: Out<Address>, size: Bytes, call: impl Call) -> Status {
    let Some(context) = asking(out, size) else { return call() };
    answer(out, context, Kind::Managed, size, from_driver(context, Kind::Managed, out, size, call))
}

/// `cuMemHostRegister`.
pub fn register(start: Address, size: Bytes, flags: u32, call: impl Call) -> Status {
    const IO_MEMORY: u32 = 4;
    let Some(context) = context::current().filter(|_| flags & IO_MEMORY == 0) else {
        return call();
    };
    let entry = entry(context, Kind::Pinned, size, Cost::Exactly(size.round_up(Bytes::kib(4))));
    LEDGER.admit(entry, || call().result().map(|()| start.0)).into()
}

pub fn entry(context: &'static Context, kind: Kind, size: Bytes, cost: Cost) -> Entry {
    Entry { account: context.device.account(), kind, size, owner: context.owner(), cost }
}

/// The context of a request that is not plainly wrong.
#[inline]
fn asking(out: Out<Address>, size: Bytes) -> Option<&'static Context> {
    context::current().filter(|_| !out.is_null() && size != Bytes::ZERO)
}

#[inline]
fn serve(out: Out<Address>, sort: Sort, request: Request, call: impl Call) -> Status {
    let Some(context) = asking(out, request.size) else { return call() };
    let pool = context.pool(sort).filter(|pool| request.size <= pool.backend().largest);
    let outcome = permitted().and_then(|()| match pool.map(|pool| pool.allocate(request)) {
        None | Some(Err(Fault::Unsuited | Fault::Other(_))) => {
            from_driver(context, sort.kind(), out, request.size, call)
        }
        Some(outcome) => outcome,
    });
    answer(out, context, sort.kind(), request.size, outcome)
}

#[cold]
fn from_driver(
    context: &'static Context,
    kind: Kind,
    out: Out<Address>,
    size: Bytes,
    call: impl Call,
) -> Result<Address, Fault> {
    let entry = entry(context, kind, size, Cost::Pages(PAGE));
    LEDGER.admit(entry, || call().result().map(|()| out.get().0)).map(Address)
}

#[inline]
fn answer(
    out: Out<Address>,
    context: &Context,
    kind: Kind,
    size: Bytes,
    outcome: Result<Address, Fault>,
) -> Status {
    match outcome {
        Ok(start) => {
            fill::now(context, kind, start, size);
            out.set(start);
        }
        Err(Fault::OutOfMemory) => out.set(Address(0)),
        Err(_) => {}
    }
    outcome.into()
}
