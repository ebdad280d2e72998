//! Threads of our own, and lanes that keep the program's threads apart.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many copies there are of each structure that the warm path writes.
pub const LANES: usize = 8;

/// The calling thread's lane, below [`LANES`]. Threads take lanes in turn as they first ask.
#[inline]
pub fn lane() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // It has no destructor, so it still answers while the thread or the process exits.
    thread_local!(static LANE: Cell<usize> = const { Cell::new(LANES) });
    LANE.with(|lane| {
        if lane.get() >= LANES {
            lane.set(NEXT.fetch_add(1, Ordering::Relaxed) % LANES);
        }
        lane.get()
    })
}

/// Starts a detached thread with every signal blocked, so that the program's signals go to the
/// program's threads. The kernel keeps 15 bytes of `name`.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut all = MaybeUninit::<libc::sigset_t>::uninit();
    let mut before = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigfillset` initialises `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: the call above initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    started.map(drop)
}
