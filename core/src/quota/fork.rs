//! A forked child must not keep its parent's records alive, nor touch its parent's locks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

static FORKED: AtomicBool = AtomicBool::new(false);
/// Taken around a fork, and while a record's locked descriptor is open.
static GATE: AtomicBool = AtomicBool::new(false);

/// Whether this is the child of a fork made after the first account.
#[inline]
pub fn forked() -> bool {
    FORKED.load(Relaxed)
}

/// Call it before taking any lock that a child could inherit.
pub(super) fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers are plain functions that last as long as the process.
        unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(in_child)) };
    }
}

/// Runs `work` while no thread forks.
pub(super) fn exclude<T>(work: impl FnOnce() -> T) -> T {
    close_gate();
    let result = work();
    open_gate();
    result
}

/// It gives up after a while: a signal handler may fork on the very thread that holds the gate.
extern "C" fn close_gate() {
    for _ in 0..2000 {
        if !GATE.swap(true, Acquire) {
            return;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

extern "C" fn open_gate() {
    GATE.store(false, Release);
}

extern "C" fn in_child() {
    open_gate();
    if !FORKED.swap(true, Relaxed) {
        super::accounts()
            .filter_map(|account| account.home.published())
            .for_each(|record| record.disown());
    }
}
