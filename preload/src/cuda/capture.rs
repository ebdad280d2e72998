//! Which graph captures are open. Waiting for a whole context would invalidate any of them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use vramkeeper_core::lock::{Apart, Lock};
use vramkeeper_core::thread::{LANES, Part};

use super::api::*;
use super::driver::*;

const RELAXED: u32 = 2;

#[derive(PartialEq, Eq)]
struct Capture {
    stream: Stream,
    /// Each thread has a per-thread stream of its own under the same name.
    thread: Option<libc::pthread_t>,
}

static CAPTURES: Lock<Vec<(Capture, Ctx)>> = Lock::new(Vec::new());
/// The captures that are open or about to be.
static OPEN: Apart<AtomicUsize> = Apart(AtomicUsize::new(0));
static PASSES: [Apart<AtomicU64>; LANES] = [const { Apart(AtomicU64::new(0)) }; LANES];

/// No capture begins while a pass is held.
pub struct Pass(Part);

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        self.0.add(&PASSES[self.0.index()].0, 1u64.wrapping_neg());
    }
}

#[inline]
pub fn none_open() -> Option<Pass> {
    let part = Part::mine();
    PASSES[part.index()].0.fetch_add(1, SeqCst);
    Some(Pass(part)).filter(|_| !any_open())
}

#[inline]
pub fn any_open() -> bool {
    OPEN.0.load(SeqCst) != 0
}

/// A stream whose capture is invalidated, or that would invalidate one, counts as capturing.
#[inline]
pub fn is_capturing(stream: Stream) -> bool {
    any_open() && ask(|status| cuStreamIsCapturing(stream, status)) != Ok(0)
}

/// Makes calls that a capture would forbid to the program.
pub fn relaxed<T>(calls: impl FnOnce() -> T) -> T {
    let mut mode = RELAXED;
    let exchanged = cuThreadExchangeStreamCaptureMode(&mut mode).is_ok();
    let result = calls();
    if exchanged {
        cuThreadExchangeStreamCaptureMode(&mut mode);
    }
    result
}

impl Capture {
    fn of(stream: Stream) -> Capture {
        // SAFETY: `pthread_self` has no preconditions.
        Capture { stream, thread: stream.is_per_thread().then(|| unsafe { libc::pthread_self() }) }
    }
}

/// `cuStreamBeginCapture` and `cuStreamBeginCaptureToGraph`.
pub fn begin(stream: Stream, call: impl Call) -> Status {
    OPEN.0.fetch_add(1, SeqCst);
    for passes in &PASSES {
        while passes.0.load(SeqCst) != 0 {
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
    }
    let status = call();
    if status.is_ok() {
        let context = ask(|context| cuStreamGetCtx(stream, context)).unwrap_or_default();
        CAPTURES.lock().push((Capture::of(stream), context));
    } else {
        OPEN.0.fetch_sub(1, SeqCst);
    }
    status
}

/// `cuStreamEndCapture`, which may end the capture even when it fails.
pub fn end(stream: Stream, call: impl Call) -> Status {
    let status = call();
    if status.is_ok() || !is_capturing(stream) {
        close(|(capture, _)| *capture == Capture::of(stream), 1);
    }
    status
}

/// `cuStreamDestroy`.
pub fn destroy_stream(stream: Stream, call: impl Call) -> Status {
    let status = call();
    if status.is_ok() && any_open() {
        close(|(capture, _)| capture.stream == stream, 1);
    }
    status
}

/// The context is gone, and its captures with it.
pub fn forget(gone: Ctx) {
    close(|&(_, context)| context == gone, usize::MAX);
}

fn close(matches: impl Fn(&(Capture, Ctx)) -> bool, most: usize) {
    let closed = CAPTURES.lock().extract_if(.., |capture| matches(capture)).take(most).count();
    OPEN.0.fetch_sub(closed, SeqCst);
}
