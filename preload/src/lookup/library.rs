//! A driver library that the program loads, and the real functions in it.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::dlsym::real_dlsym;

pub struct Library {
    soname: &'static CStr,
    /// How the names of all its functions begin.
    pub(super) prefix: &'static CStr,
    pub(super) hooks: &'static [&'static Hook],
    handle: AtomicPtr<c_void>,
}

impl Library {
    pub const fn new(
        soname: &'static CStr,
        prefix: &'static CStr,
        hooks: &'static [&'static Hook],
    ) -> Library {
        Library { soname, prefix, hooks, handle: AtomicPtr::new(null_mut()) }
    }

    /// The hook that stands for the real function at `address`, or else `address` itself. Going by
    /// address gets versions and per-thread variants right, whatever name was asked for.
    pub fn substitute(&self, address: *mut c_void) -> *mut c_void {
        let real = |hook: &&&Hook| hook.real.address().is_some_and(|real| real.as_ptr() == address);
        self.hooks.iter().find(real).map_or(address, |hook| hook.entry.cast_mut())
    }

    /// Our function that stands for the one of that name.
    pub fn hook_for(&self, name: &str) -> Option<*const c_void> {
        let hook = self.hooks.iter().find(|hook| hook.real.name.to_bytes() == name.as_bytes())?;
        hook.real.address().map(|_| hook.entry)
    }

    /// Loads the library for our own use. False if this machine does not have it.
    pub fn load(&self) -> bool {
        self.open(0).is_some()
    }

    /// The handle is never closed, so the addresses found through it stay good.
    fn open(&self, flags: i32) -> Option<NonNull<c_void>> {
        NonNull::new(self.handle.load(Ordering::Acquire)).or_else(|| {
            // SAFETY: the name is a C string, and a driver library may be opened at any time.
            let handle = unsafe { libc::dlopen(self.soname.as_ptr(), libc::RTLD_LAZY | flags) };
            let handle = found(handle)?;
            self.handle.store(handle.as_ptr(), Ordering::Release);
            Some(handle)
        })
    }
}

/// A function of a driver, looked up when it is first needed.
pub struct Symbol {
    library: &'static Library,
    pub(super) name: &'static CStr,
    address: AtomicPtr<c_void>,
}

/// Stands for a function that the loaded driver lacks.
const ABSENT: *mut c_void = std::ptr::dangling_mut();

impl Symbol {
    /// `name` ends in a NUL.
    pub const fn new(library: &'static Library, name: &'static str) -> Symbol {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Symbol { library, name, address: AtomicPtr::new(null_mut()) }
    }

    /// Nothing if the driver lacks the function, or the program has not loaded the driver.
    #[inline]
    pub fn address(&self) -> Option<NonNull<c_void>> {
        match self.address.load(Ordering::Acquire) {
            ABSENT => None,
            address => NonNull::new(address).or_else(|| self.resolve()),
        }
    }

    #[cold]
    fn resolve(&self) -> Option<NonNull<c_void>> {
        let Some(handle) = self.library.open(libc::RTLD_NOLOAD) else {
            // A stand-in for the driver may have been linked under another name.
            return look_up(libc::RTLD_NEXT, self.name);
        };
        let address = look_up(handle.as_ptr(), self.name);
        self.address.store(address.map_or(ABSENT, NonNull::as_ptr), Ordering::Release);
        address
    }
}

/// One of our functions, and the driver's function that it stands for.
pub struct Hook {
    pub real: Symbol,
    pub entry: *const c_void,
}

// SAFETY: `entry` is the address of a function, and is only ever read.
unsafe impl Sync for Hook {}

pub(super) fn look_up(handle: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: callers pass an open handle or a pseudo-handle, and the name is a C string.
    found(unsafe { real_dlsym()(handle, name.as_ptr()) })
}

/// A failed search of ours must not show in the program's next `dlerror`.
pub(super) fn found(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: `dlerror` has no preconditions.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}
