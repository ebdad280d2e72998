//! A simulated Level Zero driver. `ZE_ENABLE_ALT_DRIVERS` makes Intel's real loader load it.
//!
//! Memory is real, so copies move real bytes, and device addresses fault when the host touches
//! them. There are no kernels. Whatever the specification leaves undefined is an error here.
#![allow(non_snake_case)]

#[macro_use]
mod entry;

mod commands;
mod contexts;
mod devices;
mod drivers;
mod engine;
mod events;
mod faults;
mod images;
mod ipc;
mod memory;
mod state;
mod store;
mod sysman;
mod tables;
mod virtual_memory;
