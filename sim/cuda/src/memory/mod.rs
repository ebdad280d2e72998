//! Memory. A device address is never accessible to the host: it names a [`block::Block`], whose
//! bytes lie in a [`store::Store`] elsewhere.

pub mod array;
pub mod block;
pub mod plain;
pub mod pool;
pub mod ranges;
pub mod region;
pub mod space;
pub mod store;
pub mod vmm;

/// The unit in which a card's memory is taken.
pub const GRANULE: u64 = 2 << 20;
pub const ALIGNMENT: u64 = 512;
