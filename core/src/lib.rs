//! Every decision that vramkeeper makes. This crate knows no GPU vendor.

pub mod gpu;

pub mod leaks;

pub mod pinning;

pub mod thread;

pub mod units;

pub mod lazy;

pub mod log;

pub mod policy;

pub mod process;

pub mod quota;

pub mod record;

pub mod settings;

pub mod staging;

pub mod state;

pub mod backend;

pub mod lock;

pub mod pool;

pub mod table;

pub mod share;
