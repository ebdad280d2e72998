//! Level Zero, the driver interface of Intel's GPUs. We stand between a program and the loader.
//!
//! This backend has run on Intel's loader and SYCL runtime over a simulated driver only.

mod allocations;
mod backend;
mod cards;
mod driver;
mod frees;
mod hooks;
mod ipc;
mod objects;
mod pointers;
mod queues;
mod sizes;
mod staging;
mod tables;

pub use self::hooks::LIBRARY;
