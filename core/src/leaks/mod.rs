//! Who holds which memory, by call stack.

pub mod growth;

use crate::gpu::Kind;
use crate::units::Bytes;

/// Records an allocation with the calling thread's stack.
pub fn note<A>(_account: &A, _kind: Kind, _key: u64, _size: Bytes, _owner: u64) {}

/// Records a free. Call it before `key` can be handed out again.
pub fn forget(_kind: Kind, _key: u64) {}

/// Records which sites hold the memory as a request is refused.
pub fn refused<A>(_account: &A, _size: Bytes) {}

/// Records a free that failed as invalid.
pub fn bad_free(_key: u64) {}

/// Records the blocks of `owner` as never freed.
pub fn context_destroyed(_owner: u64) {}
