//! Puts our hooks in the function tables that a program takes from the loader.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use vramkeeper_ze::*;

use super::LIBRARY;

/// `filler` is the loader's function that has just filled `table`, and `name` is its name.
///
/// # Safety
/// `table` is that table, as API `version` lays it out.
pub unsafe fn patch(name: &str, filler: *const c_void, version: u32, table: *mut *const c_void) {
    // The loader's exports dispatch through tables that it fills by these same calls. Our hooks
    // call those exports, so there they would call themselves.
    if is_called_from(filler) {
        return;
    }
    for slot in slots(name, version) {
        // SAFETY: `slots` gives only those that this version's table has.
        let entry = unsafe { &mut *table.add(slot.index) };
        if let Some(hook) = LIBRARY.hook_for(slot.function).filter(|_| !entry.is_null()) {
            *entry = hook;
        }
    }
}

/// Whether the library that holds `function` is among our callers.
fn is_called_from(function: *const c_void) -> bool {
    // Room for our own frames in a debug build, and for other preloads' ahead of them.
    let mut frames = [null_mut(); 48];
    // SAFETY: the array has the length that is passed.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let library = base_of(function);
    frames[..depth as usize].iter().any(|&frame| base_of(frame) == library)
}

fn base_of(address: *const c_void) -> Option<*mut c_void> {
    let mut object = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and fills `object` when it succeeds.
    unsafe {
        (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init().dli_fbase)
    }
}
