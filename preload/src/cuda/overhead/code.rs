//! Modules and libraries, whose global variables may be of any size.
//!
//! Under a limit their cost is read from the image and refused beforehand. An image that cannot be
//! read is loaded, measured and perhaps unloaded. A library's data is loaded lazily, when the program
//! already holds handles into it, so there that is done to a copy.

use std::cell::Cell;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::{Address, Bytes};

use super::image::{self, Image, Needs};
use super::managed::{self, Holder};
use super::{admit, is_eager, limited, watch};
use crate::cuda::api::*;
use crate::cuda::context::{self, Context};
use crate::cuda::device::{self, Device};
use crate::cuda::{capture, driver::*};

/// The `CUlibraryOption` by which the program promises to keep the image until it unloads it.
const BINARY_IS_PRESERVED: u32 = 1;

/// What is known of a library that each context loads when it first uses it.
#[derive(Clone, Copy)]
enum Pending {
    /// The runtime registers thousands of libraries and uses few, so these are read only then.
    Preserved(Address),
    Read(Needs),
}

static PENDING: Lock<Table<Library, Pending>> = Lock::new(table());

/// `cuModuleLoad` and its kin.
///
/// # Safety
/// `image` must be the call's.
pub unsafe fn load_module(out: Out<Module>, image: Image, call: impl Call) -> Status {
    // SAFETY: the caller's promise.
    unsafe { load_now(image, call, || Holder::Module(out.get().0), || cuModuleUnload(out.take())) }
}

/// Whether the options of `cuLibraryLoadData` promise that its image stays.
///
/// # Safety
/// `options` must be null or hold `count` elements.
pub unsafe fn is_preserved(options: *const u32, count: u32) -> bool {
    // SAFETY: the caller's promise.
    let preserves = |at: u32| unsafe { *options.add(at as usize) } == BINARY_IS_PRESERVED;
    !options.is_null() && (0..count).any(preserves)
}

/// `cuLibraryLoadData` and `cuLibraryLoadFromFile`.
///
/// # Safety
/// `image` must be the call's.
pub unsafe fn load_library(
    out: Out<Library>,
    (image, preserved): (Image, bool),
    call: impl Call,
) -> Status {
    let undo = || cuLibraryUnload(out.take());
    let pending = match image {
        _ if is_eager() => None,
        Image::Memory(start) if preserved => Some(Pending::Preserved(start)),
        // SAFETY: the caller's promise.
        _ => first_limited().and_then(|device| unsafe { image.needs(device) }).map(Pending::Read),
    };
    let Some(pending) = pending else {
        let at_once = limited().is_some();
        let load = || match call() {
            Status::SUCCESS if at_once => capture::relaxed(|| load_data(out.get())),
            status => status,
        };
        // SAFETY: the caller's promise.
        return unsafe { load_now(image, load, || Holder::Library(out.get().0), undo) };
    };
    let status = Status::from(admit(Bytes::ZERO, call, undo));
    // Under a limit that came later, the data might be loaded already and be paid for twice.
    if status.is_ok() && first_limited().is_some() {
        PENDING.lock().insert(out.get(), pending);
    }
    status
}

fn first_limited() -> Option<&'static Device> {
    device::all().iter().find(|device| device.began_limited)
}

/// # Safety
/// `image` must be what `load` gives the driver.
unsafe fn load_now(
    image: Image,
    load: impl Call,
    holder: impl FnOnce() -> Holder,
    undo: impl Fn() -> Status,
) -> Status {
    let Some(context) = limited() else { return super::with_room(load) };
    // SAFETY: the caller's promise.
    let needs = unsafe { image.needs(context.device) }.unwrap_or_default();
    let expected = image::cost(needs, context);
    let admitted = || admit(expected, noting_lasting(needs, context, load), undo).into();
    managed::admit(Bytes(needs.managed), context, admitted, holder)
}

/// Part of the cost stays even if the load is then undone.
fn noting_lasting(needs: Needs, context: &Context, load: impl Call) -> impl Call {
    move || {
        let status = load();
        if status.is_ok() {
            context.watch.lasting.lock().include(needs);
        }
        status
    }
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

/// `cuModuleUnload`.
pub fn unload_module(module: Module, call: impl Call) -> Status {
    unload(Holder::Module(module.0), call)
}

/// The handles of the code's kernels may be reused.
fn unload(holder: Holder, call: impl Call) -> Status {
    context::each(|context| context.watch.launched.lock().clear());
    managed::unload(holder, || watch(Bytes::ZERO, call))
}

/// `cuLibraryUnload`.
pub fn unload_library(library: Library, call: impl Call) -> Status {
    PENDING.lock().remove(&library);
    context::each(|context| _ = context.watch.loaded.lock().remove(&library));
    unload(Holder::Library(library.0), call)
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
    let is_new = |context: &&Context| !context.watch.loaded.lock().contains_key(&library);
    let Some(context) = limited().filter(is_new) else { return super::with_room(call) };
    // Threads that race here share one load, and must not each reserve its cost.
    let one_at_a_time = context.watch.loading.lock();
    if is_new(&context) {
        if load_pending(library, context) == Status::OUT_OF_MEMORY {
            return Status::OUT_OF_MEMORY;
        }
        context.watch.loaded.lock().insert(library, ());
    }
    drop(one_at_a_time);
    watch(Bytes::ZERO, call)
}

fn load_pending(library: Library, context: &'static Context) -> Status {
    let pending = PENDING.lock().get(&library).copied();
    let needs = match pending {
        // SAFETY: the program keeps the image.
        Some(Pending::Preserved(start)) => unsafe { Image::Memory(start).needs(context.device) }
            .map_or_else(|| try_copy(start, context.device), Ok),
        Some(Pending::Read(needs)) => Ok(needs),
        None => Ok(Needs::default()),
    };
    if needs == Err(Fault::OutOfMemory) {
        return Status::OUT_OF_MEMORY;
    }
    let needs = needs.unwrap_or_default();
    let load = || capture::relaxed(|| ask(|module| cuLibraryGetModule(module, library))).into();
    let watched = || watch(image::cost(needs, context), noting_lasting(needs, context, load));
    let holder = Holder::Library(library.0);
    let unpaid = if managed::is_charged(holder) { 0 } else { needs.managed };
    managed::admit(Bytes(unpaid), context, watched, || holder)
}

/// What loading a library will add, now that a copy of it has come and gone.
fn try_copy(image: Address, device: &Device) -> Result<Needs, Fault> {
    // Unloading the copy waits for the device, which a capture does not allow.
    if capture::any_open() {
        return Err(Fault::Unsuited);
    }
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
    admit(Bytes::ZERO, load, unload)?;
    let globals = device.gauge.fall_during(|| watch(Bytes::ZERO, unload)).0;
    Ok(Needs { globals, ..Needs::default() })
}
