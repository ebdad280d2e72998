//! `--fill`: what a block holds when the program gets it.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::settings::{self, Fill};
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::context::Context;
use super::driver::*;

/// Fills a block before it is handed out, without waiting for the program's own work.
#[inline]
pub fn now(context: &Context, kind: Kind, start: Address, size: Bytes) {
    match settings::get().fill.map(Fill::byte) {
        None => {}
        // SAFETY: the block is host memory that was just allocated, and nobody else has it yet.
        Some(byte) if kind == Kind::Pinned => unsafe {
            start.as_ptr::<u8>().write_bytes(byte, size.as_usize());
        },
        Some(byte) => on_own_stream(context, start, size, byte),
    }
}

/// Fills a stream-ordered block, in its stream's order.
#[inline]
pub fn in_order(stream: Stream, start: Address, size: Bytes) {
    if let Some(fill) = settings::get().fill {
        cuMemsetD8Async(start, fill.byte(), size, stream);
    }
}

#[cold]
fn on_own_stream(context: &Context, start: Address, size: Bytes, byte: u8) {
    context.run(|| {
        let mut own = context.stream.lock();
        if own.is_none() {
            *own = ask(|stream| cuStreamCreate(stream, STREAM_NON_BLOCKING)).ok();
        }
        let Some(stream) = *own else { return Status::UNKNOWN };
        drop(own);
        cuMemsetD8Async(start, byte, size, stream);
        cuStreamSynchronize(stream)
    });
}
