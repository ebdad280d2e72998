//! How a program's calls reach our hooks, and how ours reach the driver.
//!
//! Each driver library has one [`hooks!`] table. The exported symbols, the answers of `dlsym` and
//! the substitutions in a driver's own lookup functions all follow from it.

mod dlsym;
mod library;
mod macros;

pub use self::library::{Hook, Library, Symbol};
pub use self::macros::{guarded, is_per_thread};
pub(crate) use self::macros::{hooks, imports};

/// Every library that we hook.
static LIBRARIES: &[&Library] =
    &[&crate::cuda::LIBRARY, &crate::level_zero::LIBRARY, &crate::nvml::LIBRARY];
