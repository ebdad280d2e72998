//! The address space that the driver keeps for itself. It is inaccessible, but for the spans of
//! pinned and managed memory.

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use super::GRANULE;
use super::ranges::Ranges;
use crate::error::{OUT_OF_MEMORY, Outcome};

pub const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
pub const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// # Safety
/// With `MAP_FIXED`, the caller must own the addresses.
pub unsafe fn map(address: u64, size: u64, access: i32, flags: i32, fd: i32) -> Outcome<u64> {
    // SAFETY: passed on to the caller.
    let start = unsafe { libc::mmap(address as _, size as usize, access, flags, fd, 0) };
    if start == libc::MAP_FAILED { Err(OUT_OF_MEMORY) } else { Ok(start as u64) }
}

struct Space {
    whole: Range<u64>,
    free: Mutex<Ranges>,
}

static SPACE: LazyLock<Space> = LazyLock::new(|| {
    // 32 TiB, or as much as this machine allows.
    let mut sizes = (30..=45).rev().map(|shift| 1 << shift);
    let whole = sizes.find_map(|size| {
        // SAFETY: a new mapping overlaps nothing.
        unsafe { map(0, size, libc::PROT_NONE, PRIVATE, -1) }.ok().map(|start| start..start + size)
    });
    let whole = whole.unwrap_or_default();
    Space { free: Ranges::new(whole.clone()).into(), whole }
});

/// Whether the address is the driver's, and so cannot be pageable memory.
pub fn contains(address: u64) -> bool {
    SPACE.whole.contains(&address)
}

/// Addresses, held until this is dropped.
pub struct Span {
    pub start: u64,
    pub size: u64,
    opened: bool,
}

impl Span {
    pub fn new(size: u64) -> Outcome<Self> {
        Self::near(0, size.checked_next_multiple_of(GRANULE).ok_or(OUT_OF_MEMORY)?, GRANULE)
    }

    pub fn near(wish: u64, size: u64, alignment: u64) -> Outcome<Self> {
        let mut free = SPACE.free.lock().unwrap();
        let start = free.take_at(wish, size).or_else(|| free.take(size, alignment));
        Ok(Self { start: start.ok_or(OUT_OF_MEMORY)?, size, opened: false })
    }

    /// Puts zeroed host memory behind the addresses.
    pub fn open(&mut self) -> Outcome {
        self.opened = true;
        self.replace(WRITABLE)
    }

    fn replace(&self, access: i32) -> Outcome {
        // SAFETY: the span owns its addresses.
        unsafe { map(self.start, self.size, access, PRIVATE | libc::MAP_FIXED, -1) }.map(drop)
    }

    pub fn covers(&self, start: u64, size: u64) -> bool {
        start >= self.start && start.saturating_add(size) <= self.start + self.size
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.opened {
            _ = self.replace(libc::PROT_NONE);
        }
        SPACE.free.lock().unwrap().give(self.start, self.size);
    }
}
