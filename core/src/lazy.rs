//! A value made on first use without a lock, so that a fork at any moment cannot hang the child.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// For statics: the value is never dropped.
pub struct Lazy<T>(AtomicPtr<T>);

impl<T: Send + Sync> Lazy<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Lazy<T> {
        Lazy(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Threads that race may each run `make`; all of them get the first result.
    #[inline]
    pub fn get_or_make(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.install(make))
    }

    #[cold]
    fn install(&self, make: impl FnOnce() -> T) -> &T {
        let made = Box::into_raw(Box::new(make()));
        let swap =
            self.0.compare_exchange(ptr::null_mut(), made, Ordering::AcqRel, Ordering::Acquire);
        // SAFETY: the winner's box is never freed, and nobody else has seen the loser's.
        unsafe {
            match swap {
                Ok(_) => &*made,
                Err(first) => {
                    drop(Box::from_raw(made));
                    &*first
                }
            }
        }
    }
}
