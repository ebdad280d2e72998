//! Frees, and the wait for the device that programs rely on in them.

use vramkeeper_runtime::free::free;
use vramkeeper_runtime::{Memory, Sort};

use super::allocate::permitted;
use super::ordered::own;
use super::prelude::*;
use super::{capture, context, work};

/// `cuMemFree`, which waits for every card that can reach the block.
#[inline]
pub fn device(start: Address, call: impl Call) -> Status {
    let wait = |memory: &Memory<Cuda>| {
        // The driver does not wait for a stream-ordered block: the program vouches that it is unused.
        if memory.sort == Sort::StreamOrdered {
            return permitted().map(|()| own::note_free(start)).map(|()| None);
        }
        wait_for(memory.context)?;
        memory.context.own.peers.try_each(wait_for).map(|()| None)
    };
    free::<Cuda>(start, |memory| memory.sort.is_on_device(), wait, || call().result()).into()
}

/// `cuMemFreeHost`, which waits for every context.
#[inline]
pub fn pinned(start: Address, call: impl Call) -> Status {
    let wait = |memory: &Memory<Cuda>| {
        wait_for(memory.context)?;
        let mut others = VENDOR.contexts().filter(|other| !std::ptr::eq(*other, memory.context));
        others.try_for_each(wait_for).map(|()| None)
    };
    free::<Cuda>(start, |memory| !memory.sort.is_on_device(), wait, || call().result()).into()
}

/// `cuMemFreeAsync`. A pooled block is freed at once, and kept from reuse until the stream gets there.
#[inline]
pub fn in_order(start: Address, stream: Stream, call: impl Call) -> Status {
    if capture::is_capturing(stream) {
        // This only adds a node, which frees a graph's block when the graph runs.
        return Pointer::unless_ours(start, || call().result()).into();
    }
    if let Some(status) = own::free(start, stream) {
        return status;
    }
    let mark = |memory: &Memory<Cuda>| {
        cuMemFreeAsync(Address(0), stream).result()?;
        permitted()?;
        let context =
            context::of_stream(stream).or_else(context::current).unwrap_or(memory.context);
        match context.run(|| work::of_stream(stream)) {
            Some(Ok(work)) => Ok(Some((context, work))),
            _ => cuStreamSynchronize(stream).result().map(|()| None),
        }
    };
    free::<Cuda>(start, |memory| memory.sort.is_on_device(), mark, || call().result()).into()
}

/// Waits for all the work of a context, under the rules that the driver's own free has.
#[inline(always)]
pub fn wait_for(context: &Context) -> Result<(), Fault> {
    match capture::none_open(context) {
        Some(_pass) if context.is_current() => cuCtxSynchronize().result(),
        pass => wait_with_care(context, pass),
    }
}

/// The context is not current, or a capture is open.
fn wait_with_care(context: &Context, pass: Option<capture::Pass<'_>>) -> Result<(), Fault> {
    permitted()?;
    let wait = || if pass.is_some() { cuCtxSynchronize() } else { wait_under_capture() }.result();
    context.run(wait).unwrap_or(Ok(()))
}

/// Only a real free waits for the device and leaves a capture valid.
#[cold]
fn wait_under_capture() -> Status {
    match ask(|token| cuMemAlloc_v2(token, Bytes(1))) {
        Ok(token) => cuMemFree_v2(token),
        Err(_) => ask(|token| cuMemHostAlloc(token, Bytes(1), 0))
            // SAFETY: nobody else has the block.
            .map_or_else(Status::from, |token| unsafe { cuMemFreeHost(token) }),
    }
}
