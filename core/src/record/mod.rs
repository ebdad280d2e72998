//! Records: the figures that each process publishes for each card, and what becomes of them.
//!
//! A process keeps its figures in a `segment` of shared memory, and a `mirror` copies them to files
//! in the state folder. When it has ended, `fold` moves them to the `totals` and the log of
//! `finished` processes. `docs/formats.md` describes all of these.

pub(crate) mod counters;
mod dead;
mod encoding;
mod finished;
pub(crate) mod fold;
mod guarantees;
pub(crate) mod layout;
mod locked_file;
pub(crate) mod mapping;
pub(crate) mod mirror;
pub(crate) mod name;
pub(crate) mod reader;
pub(crate) mod segment;
pub(crate) mod sharing;
pub(crate) mod snapshot;
mod totals;
mod usage;
mod usage_totals;
pub(crate) mod writer;

pub use counters::{Counters, KindCounters, Measure, SIZE_BOUNDS, Staged, Usage, WAKE_BOUNDS};
pub use finished::{Cursor, Finished, finished};
pub use fold::fold;
pub use guarantees::guaranteed;
pub use layout::{SIZE, VERSION};
pub(crate) use locked_file::LockDescriptor;
pub use reader::{MOST_RECORDS, Scan, Skip, each_live, scan};
pub use snapshot::{Holding, Record, Scope, Share, SharingFault, State, job_id};
pub use totals::Total;
pub use writer::Published;

#[cfg(test)]
mod tests;
