//! Walks the stack with libgcc's unwinder: slower than ours, but on every architecture.

use std::ffi::{c_int, c_void};

type Trace = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(trace: Trace, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
}

#[derive(Default)]
pub struct Walker {}

impl Walker {
    /// Gives `visit` an address within each call instruction, innermost first, until it says no.
    pub fn walk(&mut self, mut visit: impl FnMut(u64) -> bool) {
        type Visitor<'a> = &'a mut dyn FnMut(u64) -> bool;
        unsafe extern "C" fn trace(context: *mut c_void, visitor: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes its context, and the pointer to the visitor given below.
            let (visit, pc) =
                unsafe { (&mut *visitor.cast::<Visitor<'_>>(), _Unwind_GetIP(context)) };
            c_int::from(pc == 0 || !visit(pc - 1))
        }
        let mut visitor: Visitor<'_> = &mut visit;
        // SAFETY: `visitor` outlives the call, and `trace` reads it as its own type.
        unsafe { _Unwind_Backtrace(trace, (&raw mut visitor).cast()) };
    }
}
