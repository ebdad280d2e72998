//! Rust's runtime ignores SIGPIPE before `main`, and resets it in every program that it starts.
//! This module remembers what our own parent chose.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

static WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    let action = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        action
    };
    WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
}

/// Lets `vramkeeper ps | head` end quietly, as other commands do.
pub fn restore() {
    let handler = if WAS_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither disposition runs code of ours.
    unsafe { libc::signal(libc::SIGPIPE, handler) };
}

/// Makes the program start as it would have without us in between.
pub fn pass_on(command: &mut Command) {
    if WAS_IGNORED.load(Relaxed) {
        // SAFETY: `restore` only reads an atomic and calls `signal`, which is safe after a fork.
        unsafe {
            command.pre_exec(|| {
                restore();
                Ok(())
            })
        };
    }
}
