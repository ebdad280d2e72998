//! The creation and the end of contexts.

use std::sync::atomic::Ordering::Relaxed;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::Bytes;
use vramkeeper_core::{leaks, staging};

use super::api::*;
use super::context::{self, Context, Role};
use super::device::{self, Device};
use super::driver::*;
use super::{allocate, array, capture, ipc, overhead, peer};

static GREEN: Lock<Table<GreenCtx, Ordinal>> = Lock::new(table());

/// `cuCtxCreate`, in each of its versions.
pub fn create(out: Out<Ctx>, ordinal: Ordinal, call: impl Call) -> Status {
    let Some(device) = device::get(ordinal).filter(|_| !out.is_null()) else { return call() };
    let create = || call().result().map(|()| context::enter(out.get(), device, Role::Created));
    let undo = |_| {
        let handle = out.take();
        destroy(handle, || cuCtxDestroy_v2(handle))
    };
    overhead::admit_context(device, create, undo).into()
}

/// `cuDevicePrimaryCtxRetain`.
pub fn retain(out: Out<Ctx>, ordinal: Ordinal, call: impl Call) -> Status {
    let Some(device) = device::get(ordinal).filter(|_| !out.is_null()) else { return call() };
    hold_primary(device, || call().result().map(|()| out.take())).map(|ctx| out.set(ctx)).into()
}

fn hold_primary(
    device: &'static Device,
    retain: impl Fn() -> Result<Ctx, Fault>,
) -> Result<Ctx, Fault> {
    // Threads that race here share one context, and must not each reserve its cost. Nor may one
    // bring the context back before another's release has seen it end.
    let _one_at_a_time = device.gauge.creating.lock();
    if context::primary(device).is_some() {
        return retain();
    }
    let create = || retain().map(|handle| context::enter(handle, device, Role::Primary));
    let undo = |context| {
        let call = || cuDevicePrimaryCtxRelease_v2(device.ordinal);
        end_if(Some(context), call, || !context::is_primary_active(device.ordinal))
    };
    overhead::admit_context(device, create, undo).map(Context::handle)
}

/// `cuGreenCtxCreate`, which retains the card's primary context. That is admitted first.
pub fn create_green(out: Out<GreenCtx>, ordinal: Ordinal, call: impl Call) -> Status {
    let Some(device) = device::get(ordinal) else { return call() };
    let held = hold_primary(device, || ask(|handle| cuDevicePrimaryCtxRetain(handle, ordinal)));
    let created = held.and_then(|primary| {
        // The cost is measured on the card of the current context.
        let pushed = cuCtxPushCurrent_v2(primary).is_ok();
        let created = overhead::admit(Bytes::ZERO, call, || cuGreenCtxDestroy(out.take()));
        if pushed {
            cuCtxPopCurrent_v2(&mut Ctx::default());
        }
        release(ordinal, || cuDevicePrimaryCtxRelease_v2(ordinal));
        created
    });
    created.inspect(|_| _ = GREEN.lock().insert(out.get(), ordinal)).into()
}

/// `cuGreenCtxDestroy`, which releases the primary context.
pub fn destroy_green(green: GreenCtx, call: impl Call) -> Status {
    let ordinal = GREEN.lock().remove(&green);
    ordinal.map_or_else(call, |ordinal| release(ordinal, call))
}

/// `cuCtxDestroy`.
pub fn destroy(handle: Ctx, call: impl Call) -> Status {
    end_if(context::find(handle), call, || true)
}

/// `cuCtxAttach`.
pub fn attach(out: Out<Ctx>, call: impl Call) -> Status {
    let status = call();
    if status.is_ok() {
        context::find(out.get()).inspect(|context| _ = context.attachments.fetch_add(1, Relaxed));
    }
    status
}

/// `cuCtxDetach`, which is how PyCUDA ends its contexts.
pub fn detach(handle: Ctx, call: impl Call) -> Status {
    let Some(context) = context::find(handle) else { return call() };
    let is_primary = context::primary(context.device).is_some_and(|c| std::ptr::eq(c, context));
    end_if(Some(context), call, || match is_primary {
        true => !context::is_primary_active(context.device.ordinal),
        false => context.attachments.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_err(),
    })
}

/// `cuDevicePrimaryCtxRelease`.
pub fn release(ordinal: Ordinal, call: impl Call) -> Status {
    end_primary_if(ordinal, call, || !context::is_primary_active(ordinal))
}

/// `cuDevicePrimaryCtxReset`.
pub fn reset(ordinal: Ordinal, call: impl Call) -> Status {
    end_primary_if(ordinal, call, || true)
}

fn end_primary_if(ordinal: Ordinal, call: impl Call, ended: impl Fn() -> bool) -> Status {
    let Some(device) = device::get(ordinal) else { return call() };
    let _one_at_a_time = device.gauge.creating.lock();
    end_if(context::primary(device), call, ended)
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
