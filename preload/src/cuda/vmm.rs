//! The program's own use of the VMM calls.

use vramkeeper_core::backend::{Fault, Handle};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Handles, Properties};
use vramkeeper_core::settings;
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::device;
use super::driver::*;
use super::pointer::Pointer;

static HANDLES: Handles<HandleProperties> = Handles::new();

/// The part of `CUarrayMapInfo` that names a handle.
#[repr(C)]
pub struct ArrayMapping {
    resource: [u64; 7],
    operation: [u32; 2],
    handle: Handle,
    rest: [u64; 3],
}

impl Properties for HandleProperties {
    fn release(&self, handle: Handle) -> Result<(), Fault> {
        cuMemRelease(handle).result()
    }
}

/// `cuMemCreate`.
pub fn create(
    out: Out<Handle>,
    (size, properties, flags): (Bytes, Option<&HandleProperties>, u64),
    call: impl Call,
) -> Status {
    let Some(&properties) = properties.filter(|_| !out.is_null() && flags == 0) else {
        return call();
    };
    let Some(device) = device::at(properties.location) else { return call() };
    let kind = if properties.location.ordinal().is_some() { Kind::Vmm } else { Kind::Pinned };
    // A handle cannot be filled before it is mapped, so under `--fill` it comes fresh from the driver.
    let reusable = settings::get().pool && settings::get().fill.is_none();
    let create = || call().result().map(|()| out.get());
    let handle = HANDLES.create(device.account(), kind, (properties, size), reusable, create);
    handle.map(|handle| out.set(handle)).into()
}

/// `cuMemRelease`.
pub fn release(handle: Handle, call: impl Call) -> Status {
    match HANDLES.release(handle) {
        None => call(),
        Some(true) => Status::SUCCESS,
        Some(false) => {
            vramkeeper_core::leaks::bad_free(handle.0);
            Status::INVALID_VALUE
        }
    }
}

/// `cuMemMap`.
pub fn map(start: Address, handle: Handle, call: impl Call) -> Status {
    let status = not_on_pool(start, || with_handle(handle, call));
    if status.is_ok() {
        HANDLES.mapped(start, handle);
    }
    status
}

/// `cuMemUnmap`.
pub fn unmap(start: Address, size: Bytes, call: impl Call) -> Status {
    not_on_pool(start, || HANDLES.unmap(start, size, || call().result()).into())
}

/// `cuMemRetainAllocationHandle`.
pub fn retain(out: Out<Handle>, address: Address, call: impl Call) -> Status {
    let status = not_on_pool(address, call);
    if status.is_ok() {
        HANDLES.retained(out.get());
    }
    status
}

/// `cuMemGetAccess`, which says that nobody has access to plain memory.
pub fn access(out: Out<u64>, address: Address, call: impl Call) -> Status {
    let status = call();
    if status.is_ok() && Pointer::is_ours(address) {
        out.set(0);
    }
    status
}

/// A call that makes sense only on the program's own mappings, or only on unpinned host memory.
pub fn not_on_pool(address: Address, call: impl FnOnce() -> Status) -> Status {
    if Pointer::is_ours(address) { Status::INVALID_VALUE } else { call() }
}

/// A call that takes a handle, which the driver still knows while it is in our cache.
pub fn with_handle(handle: Handle, call: impl Call) -> Status {
    if HANDLES.is_cached(handle) { Status::INVALID_VALUE } else { call() }
}

/// A call that gives someone else a way to a handle's memory.
pub fn share(handle: Handle, call: impl Call) -> Status {
    with_handle(handle, || {
        HANDLES.shared(handle);
        call()
    })
}

pub fn share_range(start: Address, size: Bytes) {
    HANDLES.shared_range(start, size);
}

/// `cuMemMapArrayAsync`.
///
/// # Safety
/// `mappings` must be null or hold `count` elements.
pub unsafe fn map_arrays(mappings: *const ArrayMapping, count: u32, call: impl Call) -> Status {
    for at in (0..count as usize).filter(|_| !mappings.is_null()) {
        // SAFETY: the caller's promise.
        HANDLES.shared(unsafe { &*mappings.add(at) }.handle);
    }
    call()
}
