//! A library's data, which reaches a context at the first call there that names part of it.
//!
//! By then the program holds handles into the library, so the load cannot be undone. If its image
//! cannot be read, a copy is loaded first to learn the cost.

use std::cell::Cell;

use super::code::{load_data, noting_lasting};
use super::image::{self, Image, Needs};
use super::kernels::library_of;
use super::managed::{self, Holder};
use super::{admit, limited, watch, with_room};
use crate::cuda::capture;
use crate::cuda::prelude::*;

/// What is known of a library that each context loads when it first uses it.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    /// The runtime registers thousands of libraries and uses few, so these are read only then.
    Preserved(Address),
    Read(Needs),
}

/// The current context, if a limit is in force and has yet to see this kernel launched.
#[inline(always)]
pub(super) fn yet_to_launch(kernel: Function) -> Option<&'static Context> {
    limited().filter(|context| !context.own.watch.launched.lock().contains_key(&kernel))
}

/// A call that loads a kernel, and so its library, into the current context.
pub fn use_kernel(kernel: Function, call: impl Call) -> Status {
    if yet_to_launch(kernel).is_none() {
        return with_room(call);
    }
    library_of(kernel)
        .map_or_else(|| watch(Bytes::ZERO, call), |library| use_library(library, call))
}

/// A call that loads a library into the current context.
pub fn use_library(library: Library, call: impl Call) -> Status {
    match limited().map(|context| load(library, context)) {
        Some(Err(fault)) => fault.into(),
        Some(Ok(true)) => watch(Bytes::ZERO, call),
        _ => with_room(call),
    }
}

/// A query or a setting for a `CUfunction` or a `CUkernel`. These may be many, and only the second
/// kind can load a library, so they are measured only if that library is unknown.
pub fn mention(function: Function, call: impl Call) -> Status {
    let is_kernel =
        || capture::relaxed(|| cuFuncGetAttribute(&mut 0, 0, function)) == Status::INVALID_HANDLE;
    let Some(context) = yet_to_launch(function).filter(|_| is_kernel()) else {
        return with_room(call);
    };
    match library_of(function) {
        Some(library) => load(library, context).map_or_else(Status::from, |_| with_room(call)),
        None => watch(Bytes::ZERO, call),
    }
}

/// As [`mention`], for a call that names the card.
pub fn mention_on(ordinal: Ordinal, kernel: Function, call: impl Call) -> Status {
    let is_here = limited().is_some_and(|context| context.card.ordinal() == ordinal);
    if is_here { mention(kernel, call) } else { with_room(call) }
}

/// As [`mention`], for a call that makes or changes a kernel's node in a graph.
pub fn mention_in(node: Option<&KernelNode>, call: impl Call) -> Status {
    let is_here = |node: &&KernelNode| {
        node.context.0 == 0 || limited().is_some_and(|context| context.ctx() == node.context)
    };
    match node.filter(|node| node.function.0 == 0).filter(is_here) {
        Some(node) => mention(node.kernel, call),
        None => with_room(call),
    }
}

/// Says whether the library is new to the context. It fails only for lack of memory: other errors
/// are left for the program's own call to meet.
fn load(library: Library, context: &'static Context) -> Result<bool, Fault> {
    let is_new = || !context.own.watch.loaded.lock().contains_key(&library);
    if !is_new() {
        return Ok(false);
    }
    // Threads that race here share one load, and must not each reserve its cost.
    let _one_at_a_time = context.own.watch.loading.lock();
    if is_new() && load_pending(library, context) == Status::OUT_OF_MEMORY {
        return Err(Fault::OutOfMemory);
    }
    context.own.watch.loaded.lock().insert(library, ());
    Ok(true)
}

fn load_pending(library: Library, context: &'static Context) -> Status {
    let pending = VENDOR.own.code.pending.lock().get(&library).copied();
    let needs = match pending {
        // SAFETY: the program keeps the image.
        Some(Pending::Preserved(start)) => unsafe { Image::Memory(start).needs(context.card) }
            .map_or_else(|| try_copy(start, context.card), Ok),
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
fn try_copy(image: Address, card: &Card) -> Result<Needs, Fault> {
    // Unloading the copy waits for the device, which a capture does not allow.
    if capture::any_open() {
        return Err(Fault::Unsuited);
    }
    let copy = Cell::new(Library::default());
    let load = || {
        let (none, no_values) = (std::ptr::null(), std::ptr::null());
        // SAFETY: the program keeps the image, and the one option has its one value.
        let loaded = ask(|library| unsafe {
            cuLibraryLoadData(library, image, none, no_values, 0, &flag::BINARY_IS_PRESERVED, &1, 1)
        });
        loaded.inspect(|&library| copy.set(library)).map_or_else(Status::from, load_data)
    };
    let unload = || cuLibraryUnload(copy.get());
    admit(Bytes::ZERO, load, unload).result()?;
    let globals = card.gauge.fall_during(|| watch(Bytes::ZERO, unload)).0;
    Ok(Needs { globals, ..Needs::default() })
}
