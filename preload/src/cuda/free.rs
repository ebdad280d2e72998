//! Frees, and the wait for the device that programs rely on in them.

use std::ffi::c_void;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::leaks;
use vramkeeper_core::pool::{Lease, Place};
use vramkeeper_core::units::{Address, Bytes};

use super::allocate::{LEDGER, permitted};
use super::api::*;
use super::capture;
use super::context::{self, Context};
use super::driver::*;
use super::memory::{Memory, POOLS, Sort};
use crate::lookup::guarded;

/// `cuMemFree`.
#[inline]
pub fn device(start: Address, call: impl Call) -> Status {
    match POOLS.find(start) {
        Some(place) => pooled(&place, true).into(),
        None => by_driver(start, call),
    }
}

/// `cuMemFreeHost`.
#[inline]
pub fn pinned(start: Address, call: impl Call) -> Status {
    match POOLS.find(start) {
        Some(place) => pooled(&place, false).into(),
        None => by_driver(start, call),
    }
}

/// `cuMemFreeAsync`.
#[inline]
pub fn in_order(start: Address, stream: Stream, call: impl Call) -> Status {
    match POOLS.find(start) {
        Some(place) => pooled_in_order(&place, stream).into(),
        // This only adds a node. The block is freed when the graph runs.
        None if capture::is_capturing(stream) => call(),
        None => by_driver(start, call),
    }
}

#[inline]
fn by_driver(start: Address, call: impl Call) -> Status {
    let status = Status::from(LEDGER.free(start.0, || call().result()));
    if status == Status::INVALID_VALUE {
        leaks::bad_free(start.0);
    }
    status
}

#[inline]
fn pooled(place: &Place<Memory>, on_device: bool) -> Result<(), Fault> {
    let memory = place.pool.backend();
    if on_device != (memory.sort == Sort::Device) || !place.is_start() {
        return invalid(place);
    }
    let context = memory.context;
    let mut waited = wait_for(context);
    let wait_too = |other: &Context| {
        if waited.is_ok() && !std::ptr::eq(other, context) {
            waited = wait_for(other);
        }
    };
    if on_device {
        context.peers.each(wait_too);
    } else {
        context::each(wait_too);
    }
    if let Err(Fault::Fatal(code)) = waited {
        context.pools().for_each(|pool| pool.poison(code));
    }
    waited?;
    if place.free() { Ok(()) } else { invalid(place) }
}

#[cold]
fn invalid(place: &Place<Memory>) -> Result<(), Fault> {
    permitted()?;
    leaks::bad_free(place.address.0);
    Status::INVALID_VALUE.result()
}

/// Waits for all the work of a context, under the rules that the driver's own free has.
#[inline]
pub fn wait_for(context: &Context) -> Result<(), Fault> {
    let pass = capture::none_open();
    if pass.is_some() && context.is_current() {
        return cuCtxSynchronize().result();
    }
    permitted()?;
    match context.run(|| if pass.is_some() { cuCtxSynchronize() } else { wait_under_capture() }) {
        Status::CONTEXT_IS_DESTROYED => Ok(()),
        status => status.result(),
    }
}

/// Only a real free waits for the device and leaves a capture valid.
#[cold]
fn wait_under_capture() -> Status {
    match ask(|token| cuMemAlloc_v2(token, Bytes(1))) {
        Ok(token) => cuMemFree_v2(token),
        Err(_) => {
            ask(|token| cuMemHostAlloc(token, Bytes(1), 0)).map_or_else(Status::from, cuMemFreeHost)
        }
    }
}

/// The block is freed at once, and a lease keeps it from reuse until the stream gets there.
fn pooled_in_order(place: &Place<Memory>, stream: Stream) -> Result<(), Fault> {
    extern "C" fn reached(_: Stream, _: Status, lease: *mut c_void) {
        // SAFETY: the pointer is the box made below, and the driver calls back exactly once.
        guarded((), || drop(unsafe { Box::from_raw(lease.cast::<Lease<Memory>>()) }));
    }

    if capture::is_capturing(stream) {
        return Status::INVALID_VALUE.result();
    }
    cuMemFreeAsync(Address(0), stream).result()?;
    permitted()?;
    let lease = place.lease().filter(|_| place.pool.backend().sort == Sort::Device);
    let Some(lease) = lease.filter(|_| place.free()) else { return invalid(place) };
    let lease = Box::into_raw(Box::new(lease)).cast();
    // SAFETY: the callback takes the box over.
    if !unsafe { cuStreamAddCallback(stream, reached, lease, 0) }.is_ok() {
        let status = cuStreamSynchronize(stream);
        reached(stream, status, lease);
        return status.result();
    }
    Ok(())
}
