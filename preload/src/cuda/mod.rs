//! The CUDA driver: its hooks, and the backend of its pools.
//!
//! A hook's handler gets `call`, which makes the program's call on the real driver. Where an
//! argument is wrong in any way, the handler makes that call, so that the error is the driver's own.

mod allocate;
mod api;
mod array;
mod capture;
mod context;
mod copy;
mod device;
mod driver;
mod fill;
mod free;
mod hooks;
mod ipc;
mod lifetime;
mod memory;
mod ordered;
mod overhead;
mod peer;
mod pointer;
mod staging;
mod vmm;

pub use self::hooks::LIBRARY;
