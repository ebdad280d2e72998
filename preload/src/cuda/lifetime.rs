//! The creation and the end of contexts.

use vramkeeper_core::{leaks, staging};

use super::api::*;
use super::context::{self, Context, Role};
use super::device::{self, Device};
use super::driver::*;
use super::{allocate, array, capture, ipc, overhead, peer};

/// `cuCtxCreate`, in each of its versions.
pub fn create(out: Out<Ctx>, ordinal: Ordinal, call: impl Call) -> Status {
    let Some(device) = device::get(ordinal).filter(|_| !out.is_null()) else { return call() };
    admit(out, device, Role::Created, call, |context| {
        destroy(context.handle(), || cuCtxDestroy_v2(context.handle()))
    })
}

/// `cuDevicePrimaryCtxRetain`.
pub fn retain(out: Out<Ctx>, ordinal: Ordinal, call: impl Call) -> Status {
    let Some(device) = device::get(ordinal).filter(|_| !out.is_null()) else { return call() };
    if context::primary(device).is_some() {
        return call();
    }
    // Threads that race here share one context, and must not each reserve its cost.
    let _one_at_a_time = device.gauge.creating.lock();
    if context::primary(device).is_some() {
        return call();
    }
    admit(out, device, Role::Primary, call, |_| {
        release(ordinal, || cuDevicePrimaryCtxRelease_v2(ordinal))
    })
}

fn admit(
    out: Out<Ctx>,
    device: &'static Device,
    role: Role,
    call: impl Call,
    undo: impl Fn(&'static Context) -> Status,
) -> Status {
    let create = || call().result().map(|()| context::enter(out.get(), device, role));
    let undo = |context| {
        out.set(Ctx::default());
        undo(context)
    };
    overhead::admit_context(device, create, undo).into()
}

/// `cuCtxDestroy`.
pub fn destroy(handle: Ctx, call: impl Call) -> Status {
    end_if(context::find(handle), call, || true)
}

/// `cuDevicePrimaryCtxRelease`.
pub fn release(ordinal: Ordinal, call: impl Call) -> Status {
    let primary = device::get(ordinal).and_then(context::primary);
    end_if(primary, call, || !context::is_primary_active(ordinal))
}

/// `cuDevicePrimaryCtxReset`.
pub fn reset(ordinal: Ordinal, call: impl Call) -> Status {
    end_if(device::get(ordinal).and_then(context::primary), call, || true)
}

/// Makes a call that may end a context, and frees what the driver would have freed with it.
fn end_if(context: Option<&'static Context>, call: impl Call, ended: impl Fn() -> bool) -> Status {
    let Some(context) = context else { return call() };
    let _no_staging = staging::pause(context.owner());
    let alone = context.exclude();
    let handle = context.handle();
    let status = call();
    if !status.is_ok() || handle.0 == 0 || !ended() {
        return status;
    }
    context.end();
    drop(alone);
    leaks::context_destroyed(context.owner());
    capture::forget(handle);
    staging::context_ending(context.owner());
    ipc::close_all(context);
    peer::forget(context);
    context.pools().for_each(|pool| pool.drain());
    allocate::LEDGER.drain(context.owner());
    array::LEDGER.drain(context.owner());
    overhead::forget_context(context);
    context.vacate();
    status
}
