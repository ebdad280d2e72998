//! A kernel's first launch, which loads its code and may enlarge the stack of every thread.

use std::cell::Cell;

use super::limits::stack_growth;
use super::{lazy, watch, with_room};
use crate::cuda::capture;
use crate::cuda::prelude::*;

/// `cuLaunchKernel` and its kin. `function` is a `CUfunction` or a `CUkernel`.
#[inline(always)]
pub fn kernel(function: Function, call: impl Call) -> Status {
    match lazy::yet_to_launch(function) {
        None => with_room(call),
        Some(context) => first(context, function, call),
    }
}

#[cold]
fn first(context: &'static Context, function: Function, call: impl Call) -> Status {
    let local = match capture::relaxed(|| local_size(function)) {
        Err(Fault::OutOfMemory) => return Status::OUT_OF_MEMORY,
        local => local.unwrap_or(Bytes::ZERO),
    };
    let status = watch(stack_growth(context.card, local), call);
    // A launch that was only captured has not enlarged the stacks.
    if status.is_ok() && stack_growth(context.card, local) == Bytes::ZERO {
        context.own.watch.launched.lock().insert(function, ());
    }
    status
}

/// The local memory that each thread of a kernel needs. Asking loads the kernel.
pub fn local_size(function: Function) -> Result<Bytes, Fault> {
    let size = Cell::new(0);
    let ask_about = |function| {
        ask(|size| cuFuncGetAttribute(size, flag::LOCAL_SIZE, function))
            .map(|local| size.set(local))
    };
    let mut status = watch(Bytes::ZERO, || ask_about(function).into());
    if status == Status::INVALID_HANDLE {
        let load =
            || ask(|loaded| cuKernelGetFunction(loaded, function)).and_then(ask_about).into();
        status = lazy::use_kernel(function, load);
    }
    status.result().map(|()| Bytes(size.get() as u64))
}
