//! The two declarations that a driver's folder is made of: what we hook, and what we call.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Declares a library as `LIBRARY`, and its hooks. Each row names functions of one signature, and
/// gives the expression that answers them. In it, the first name after `with` calls the real
/// function with the program's arguments, the second is the real function itself, and
/// `PER_THREAD` says whether this is a variant for the per-thread default stream.
///
/// ```text
/// hooks! {
///     library c"libcuda.so.1", prefix c"cu", status Status, missing NOT_FOUND, failed UNKNOWN;
///     with call, real;
///     cuMemFreeAsync | cuMemFreeAsync_ptsz (block: Address, stream: Stream) => free(block, call);
/// }
/// ```
macro_rules! hooks {
    (
        library $soname:literal, prefix $prefix:literal, status $status:ty,
        missing $missing:expr, failed $failed:expr;
        with $call:ident, $real:ident;
        $($($name:ident)|+ ($($parameters:tt)*) => $body:expr;)*
    ) => {
        $crate::lookup::hooks! {
            @table $soname, $prefix, ($status, $missing, $failed, $call, $real);
            $([$($name)+] ($($parameters)*) $body;)*
        }
    };
    (@table $soname:literal, $prefix:literal, $shared:tt; $([$($name:ident)+] $parameters:tt $body:expr;)*) => {
        pub static LIBRARY: $crate::lookup::Library =
            $crate::lookup::Library::new($soname, $prefix, &[$($(&$name::HOOK),+),*]);
        $($($crate::lookup::hooks! { @hook $shared $name $parameters $body })+)*
    };
    (
        @hook ($status:ty, $missing:expr, $failed:expr, $call:ident, $real:ident)
        $name:ident ($($argument:ident: $type:ty),* $(,)?) $body:expr
    ) => {
        #[allow(non_snake_case, unused, clippy::too_many_arguments, clippy::redundant_closure_call)]
        mod $name {
            use super::*;

            const PER_THREAD: bool = $crate::lookup::is_per_thread(stringify!($name));

            pub(super) static HOOK: $crate::lookup::Hook = $crate::lookup::Hook {
                real: $crate::lookup::Symbol::new(&LIBRARY, concat!(stringify!($name), "\0")),
                entry: entry as *const std::ffi::c_void,
            };

            // The export's address may resolve to another preload's function; this one's cannot.
            unsafe extern "C" fn entry($($argument: $type),*) -> $status {
                $crate::lookup::guarded($failed, || {
                    let Some(address) = HOOK.real.address() else { return $missing };
                    // SAFETY: the row gives the function's signature in the driver's header, and
                    // the program vouches for its arguments as it would to the driver.
                    unsafe {
                        let $real = std::mem::transmute::<
                            std::ptr::NonNull<std::ffi::c_void>,
                            unsafe extern "C" fn($($type),*) -> $status,
                        >(address);
                        let $call = || $real($($argument),*);
                        if vramkeeper_core::quota::forked() { $call() } else { $body }
                    }
                })
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $status {
                // SAFETY: the same contract as this function's.
                unsafe { entry($($argument),*) }
            }
        }
    };
}

/// Declares driver functions that we call. They bypass our hooks, and answer `missing` on a driver
/// that lacks them. A function whose arguments the driver cannot misuse is declared `safe`, and
/// one that takes raw pointers `unsafe`. `name::present()` says whether the driver has it.
///
/// A lookup takes the loader's lock, which a constructor holds while it calls a hook. So call
/// `resolve_imports()` before any of these functions is called under a lock of ours.
macro_rules! imports {
    (
        library $library:path, status $status:ty, missing $missing:expr;
        $($safety:ident fn $name:ident $parameters:tt;)*
    ) => {
        $($crate::lookup::imports! { @$safety $library, $status, $missing, $name $parameters })*

        #[allow(unused)]
        pub fn resolve_imports() {
            $($name::present();)*
        }
    };
    (@safe $($rest:tt)*) => { $crate::lookup::imports! { @define [] $($rest)* } };
    (@unsafe $($rest:tt)*) => { $crate::lookup::imports! { @define [unsafe] $($rest)* } };
    (
        @define [$($unsafe:ident)?] $library:path, $status:ty, $missing:expr,
        $name:ident ($($argument:ident: $type:ty),* $(,)?)
    ) => {
        #[allow(non_snake_case, unused)]
        pub mod $name {
            use super::*;

            pub(super) static SYMBOL: $crate::lookup::Symbol =
                $crate::lookup::Symbol::new(&$library, concat!(stringify!($name), "\0"));

            pub fn present() -> bool {
                SYMBOL.address().is_some()
            }
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        #[inline]
        pub $($unsafe)? fn $name($($argument: $type),*) -> $status {
            let Some(address) = $name::SYMBOL.address() else { return $missing };
            // SAFETY: the row gives the function's signature in the driver's header.
            unsafe {
                std::mem::transmute::<
                    std::ptr::NonNull<std::ffi::c_void>,
                    unsafe extern "C" fn($($type),*) -> $status,
                >(address)($($argument),*)
            }
        }
    };
}

pub(crate) use {hooks, imports};

/// Runs a hook so that the program's `errno` is kept and no panic reaches its frames.
#[inline(always)]
pub fn guarded<T>(failed: T, hook: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's `errno`, which lives as long as the thread.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let before = unsafe { errno.read() };
    let status = catch_unwind(AssertUnwindSafe(hook)).unwrap_or(failed);
    // SAFETY: as above.
    unsafe { errno.write(before) };
    status
}

pub const fn is_per_thread(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        [.., b'_', b'p', b't', b'd', b's'] | [.., b'_', b'p', b't', b's', b'z']
    )
}
