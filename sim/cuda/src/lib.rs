//! A simulated `libcuda.so.1`. `docs/simulator.md` says what it covers.
//!
//! `api/` holds the entry points, a file for each section of `cuda.h`. Behind them, `memory/` keeps
//! the bytes and the addresses, `work/` runs streams and graphs, and `code/` reads PTX.

mod abi;
mod api;
mod card;
mod code;
mod context;
mod driver;
mod entry;
mod error;
mod memory;
mod rules;
mod work;
