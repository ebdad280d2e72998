//! Records: the small mapped file in which each process publishes its figures for one card.
//!
//! `docs/formats.md` describes the files.

pub(crate) mod counters;
pub(crate) mod fold;
pub(crate) mod layout;
pub(crate) mod name;
pub(crate) mod reader;
pub(crate) mod snapshot;
mod totals;
pub(crate) mod writer;

pub use counters::{Counters, KindCounters, SIZE_BOUNDS, Staged};
pub use fold::fold;
pub use layout::{SIZE, VERSION};
pub use reader::{MOST_RECORDS, Scan, Skip, scan};
pub use snapshot::{Holding, Record, Scope, Share};
pub use totals::Total;
pub use writer::Published;

#[cfg(test)]
mod tests;
