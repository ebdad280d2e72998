//! Modules and libraries, whose global variables may be of any size.
//!
//! A library's data is loaded lazily, at a time when the program already holds handles into it, so
//! that load cannot be undone. Under a limit, a copy of the library is loaded first to learn the cost.

use std::cell::Cell;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::{Address, Bytes};

use super::{admit, allocator, limited, watch};
use crate::cuda::api::*;
use crate::cuda::device::Device;
use crate::cuda::driver::*;
use crate::cuda::{capture, context, device};

/// The `CUlibraryOption` by which the program promises to keep the image until it unloads it.
const BINARY_IS_PRESERVED: u32 = 1;

/// The libraries whose images can be loaded again.
static IMAGES: Lock<Table<Library, Address>> = Lock::new(table());

/// `cuModuleLoad` and its kin.
///
/// # Safety
/// `image` must be the call's, or null for a file.
pub unsafe fn load_module(out: Out<Module>, image: Address, call: impl Call) -> Status {
    // SAFETY: the caller's promise.
    unsafe { allocator::admit(image, call, || cuModuleUnload(out.take())) }.into()
}

/// `cuLibraryLoadData`.
///
/// # Safety
/// `image` must be the call's, and `options` must be null or hold `count` elements.
pub unsafe fn load_library_data(
    out: Out<Library>,
    image: Address,
    (options, count): (*const u32, u32),
    call: impl Call,
) -> Status {
    // SAFETY: the caller's promise.
    let preserves = |at: u32| unsafe { *options.add(at as usize) } == BINARY_IS_PRESERVED;
    if options.is_null() || !(0..count).any(preserves) {
        // SAFETY: the caller's promise.
        return unsafe { load_library(out, image, call) };
    }
    let status = Status::from(admit(Bytes::ZERO, call, || cuLibraryUnload(out.take())));
    // Under a limit that came later, the data might be loaded already and be paid for twice.
    if status.is_ok() && device::all().iter().any(|device| device.began_limited) {
        IMAGES.lock().insert(out.get(), image);
    }
    status
}

/// Loads a library that cannot be copied. Under a limit its data is loaded at once, while the load
/// can still be undone.
///
/// # Safety
/// As for [`load_module`].
pub unsafe fn load_library(out: Out<Library>, image: Address, call: impl Call) -> Status {
    let eager = limited().is_some();
    let load = || {
        let status = call();
        if eager && status.is_ok() { capture::relaxed(|| load_data(out.get())) } else { status }
    };
    // SAFETY: the caller's promise.
    unsafe { allocator::admit(image, load, || cuLibraryUnload(out.take())) }.into()
}

/// Loads a new library's data into the current context, or unloads it for lack of memory. Other
/// errors are left for the program to meet when it uses the library.
fn load_data(library: Library) -> Status {
    if ask(|module| cuLibraryGetModule(module, library)) != Err(Fault::OutOfMemory) {
        return Status::SUCCESS;
    }
    cuLibraryUnload(library);
    Status::OUT_OF_MEMORY
}

/// `cuModuleUnload`. The handles of its kernels may be reused.
pub fn unload_module(call: impl Call) -> Status {
    context::each(|context| context.watch.launched.lock().clear());
    watch(Bytes::ZERO, call)
}

/// `cuLibraryUnload`.
pub fn unload_library(library: Library, call: impl Call) -> Status {
    IMAGES.lock().remove(&library);
    context::each(|context| _ = context.watch.loaded.lock().remove(&library));
    unload_module(call)
}

/// A call that loads a kernel's library into the current context.
pub fn use_kernel(kernel: Function, call: impl Call) -> Status {
    match limited() {
        Some(context) if !context.watch.launched.lock().contains_key(&kernel) => {
            let library = ask(|library| cuKernelGetLibrary(library, kernel));
            library.map_or_else(|_| watch(Bytes::ZERO, call), |library| use_library(library, call))
        }
        _ => super::with_room(call),
    }
}

/// A call that loads a library into the current context.
pub fn use_library(library: Library, call: impl Call) -> Status {
    let Some(context) =
        limited().filter(|context| !context.watch.loaded.lock().contains_key(&library))
    else {
        return super::with_room(call);
    };
    // Unloading the copy waits for the device, which a capture does not allow.
    let image = IMAGES.lock().get(&library).copied().filter(|_| !capture::any_open());
    let expected = match image.map(|image| capture::relaxed(|| cost_of(image, context.device))) {
        Some(Err(Fault::OutOfMemory)) => return Status::OUT_OF_MEMORY,
        Some(Ok(cost)) => cost,
        _ => Bytes::ZERO,
    };
    let load = || capture::relaxed(|| ask(|module| cuLibraryGetModule(module, library))).into();
    let status = watch(expected, load);
    if status == Status::OUT_OF_MEMORY {
        return status;
    }
    context.watch.loaded.lock().insert(library, ());
    watch(Bytes::ZERO, call)
}

/// What loading the library will add, now that a copy of it has come and gone.
fn cost_of(image: Address, device: &Device) -> Result<Bytes, Fault> {
    let copy = Cell::new(Library::default());
    let load = || {
        let (none, no_values) = (std::ptr::null(), std::ptr::null());
        // SAFETY: the program keeps the image, and the one option has its one value.
        let loaded = ask(|library| unsafe {
            cuLibraryLoadData(library, image, none, no_values, 0, &BINARY_IS_PRESERVED, &1, 1)
        });
        loaded.inspect(|&library| copy.set(library)).map_or_else(Status::from, load_data)
    };
    let unload = || cuLibraryUnload(copy.get());
    // SAFETY: the program keeps the image.
    unsafe { allocator::admit(image, load, unload) }?;
    Ok(device.gauge.fall_during(|| watch(Bytes::ZERO, unload)))
}
