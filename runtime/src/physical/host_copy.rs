//! The contents of parked memory, in ordinary pageable memory that a `fork` does not duplicate. A page
//! that was never written reads as zeros and costs nothing, so stretches of zeros are left out.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use vramkeeper_core::pinning::{self, HUGE_PAGE};
use vramkeeper_core::staging;
use vramkeeper_core::units::{Address, Bytes};

/// The unit that is copied at a time.
pub const CHUNK: Bytes = HUGE_PAGE;

/// The unit in which zeros are looked for.
const STRETCH: usize = 64 << 10;

/// With fewer stretches of zeros than this, a chunk keeps its huge page whole.
const WORTH_SPLITTING: usize = 2;

/// The unit in which a copy is page-locked. The driver is held up for some milliseconds by each, and
/// cannot copy across two.
const PIECE: Bytes = Bytes::mib(256);

pub struct HostCopy {
    start: Address,
    size: Bytes,
    /// For each chunk, whether it has anything but zeros.
    has_data: Vec<AtomicBool>,
    /// The host RAM that it takes.
    stored: AtomicU64,
    /// How much of it is page-locked, from its start, and the context that has done so.
    pub locked: Bytes,
    pub locked_by: u64,
}

fn is_zero(stretch: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    stretch.chunks(ZEROS.len()).all(|page| page == &ZEROS[..page.len()])
}

/// How much host RAM a chunk takes.
pub fn cost_of(chunk: &[u8]) -> Bytes {
    let zeros = chunk.chunks(STRETCH).filter(|stretch| is_zero(stretch)).count();
    let is_split = zeros >= WORTH_SPLITTING || zeros * STRETCH >= chunk.len();
    Bytes::from(chunk.len()) - if is_split { Bytes::from(zeros * STRETCH) } else { Bytes::ZERO }
}

impl HostCopy {
    /// It takes only addresses so far. Nothing if the kernel refuses those.
    pub fn new(size: Bytes) -> Option<HostCopy> {
        let has_data = (0..size.0.div_ceil(CHUNK.0)).map(|_| AtomicBool::new(false)).collect();
        let (stored, locked, locked_by) = Default::default();
        let start = pinning::map_pageable(size)?;
        Some(HostCopy { start, size, has_data, stored, locked, locked_by })
    }

    pub fn size(&self) -> Bytes {
        self.size
    }

    /// Whether the device can copy to and from all of it directly.
    pub fn is_locked(&self) -> bool {
        self.locked == self.size
    }

    /// Locking fills the gaps, so it is only for a copy that has few.
    pub fn is_worth_locking(&self) -> bool {
        !self.is_locked() && self.stored.load(Relaxed) >= self.size.0 / 8 * 7
    }

    /// The offset, the address and the length of each unit of locking.
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = (Bytes, Address, Bytes)> + use<> {
        let (start, size) = (self.start, self.size);
        let offsets = (0..size.0.div_ceil(PIECE.0)).map(|number| Bytes(number * PIECE.0));
        offsets.map(move |offset| (offset, start + offset, PIECE.min(size - offset)))
    }

    /// Call it before the device writes all of it.
    pub fn note_overwritten(&self) {
        self.has_data.iter().for_each(|chunk| chunk.store(true, Relaxed));
        self.stored.store(self.size.0, Relaxed);
    }

    pub fn chunks(&self) -> usize {
        self.has_data.len()
    }

    /// Where in the memory a chunk begins, and its length.
    pub fn extent(&self, chunk: usize) -> (Bytes, Bytes) {
        let offset = Bytes(chunk as u64 * CHUNK.0);
        (offset, CHUNK.min(self.size - offset))
    }

    pub fn has_data(&self, chunk: usize) -> bool {
        self.has_data[chunk].load(Relaxed)
    }

    /// Says how much host RAM that took.
    ///
    /// # Safety
    /// No other thread may be storing or loading this chunk.
    pub unsafe fn store(&self, chunk: usize, data: &[u8]) -> Bytes {
        let ((offset, length), cost) = (self.extent(chunk), cost_of(data));
        assert_eq!(data.len(), length.as_usize());
        if cost == Bytes::ZERO {
            return cost;
        }
        self.has_data[chunk].store(true, Relaxed);
        self.stored.fetch_add(cost.0, Relaxed);
        let place = (self.start + offset).as_ptr::<u8>();
        // SAFETY: the chunk lies in our mapping, and is the caller's alone.
        unsafe { place.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        if cost < length {
            let zeros: Vec<bool> = data.chunks(STRETCH).map(is_zero).collect();
            let mut at = 0;
            for run in zeros.chunk_by(|one, other| one == other) {
                // SAFETY: as above. Pages that are dropped read as zeros, which is what they hold.
                run[0].then(|| unsafe {
                    libc::madvise(place.add(at).cast(), run.len() * STRETCH, libc::MADV_DONTNEED)
                });
                at += run.len() * STRETCH;
            }
        }
        cost
    }

    /// Call it once all is stored. The kernel would otherwise fill the gaps again, to make huge pages.
    pub fn keep_gaps(&self) {
        // SAFETY: the mapping is ours, and the advice changes none of its bytes.
        unsafe { libc::madvise(self.start.as_ptr(), self.size.as_usize(), libc::MADV_NOHUGEPAGE) };
    }

    /// Copies a chunk to `buffer`, where a device can then read it.
    ///
    /// # Safety
    /// `buffer` must be writable for the chunk's length, and no thread may be storing the chunk.
    pub unsafe fn load(&self, chunk: usize, buffer: Address) {
        let (offset, length) = self.extent(chunk);
        // SAFETY: the chunk lies in our mapping, and the caller vouches for the rest.
        unsafe {
            staging::copy_for_device(
                (self.start + offset).as_ptr(),
                buffer.as_ptr(),
                length.as_usize(),
            )
        };
    }
}

impl Drop for HostCopy {
    /// The driver would take whatever is mapped here next for the pages that it has locked.
    fn drop(&mut self) {
        debug_assert_eq!(self.locked, Bytes::ZERO);
        if self.locked == Bytes::ZERO {
            // SAFETY: the mapping is ours, and nothing borrows from it any more.
            unsafe { pinning::release(self.start, self.size) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resident(copy: &HostCopy) -> Bytes {
        let mut pages = vec![0u8; copy.size.as_usize() / 4096];
        // SAFETY: the range is mapped, and there is a byte for each of its pages.
        let status =
            unsafe { libc::mincore(copy.start.as_ptr(), copy.size.as_usize(), pages.as_mut_ptr()) };
        assert_eq!(status, 0);
        Bytes::kib(4 * pages.iter().filter(|page| **page & 1 == 1).count() as u64)
    }

    #[test]
    fn zeros_take_no_memory_and_every_byte_comes_back() {
        let length = CHUNK.as_usize();
        let mut sparse = vec![0; length];
        (sparse[0], sparse[length - 1]) = (1, 2);
        let chunks = [vec![0; length], vec![7; length], sparse, vec![9; STRETCH]];
        let copy = HostCopy::new(Bytes::from(chunks.iter().map(Vec::len).sum::<usize>())).unwrap();
        copy.keep_gaps();
        // SAFETY: the test has one thread.
        let costs: Vec<Bytes> = (0..4).map(|at| unsafe { copy.store(at, &chunks[at]) }).collect();
        assert_eq!(costs, [Bytes::ZERO, CHUNK, Bytes::kib(128), Bytes::kib(64)]);
        assert_eq!(resident(&copy), costs.into_iter().sum());
        for (at, chunk) in chunks.iter().enumerate() {
            let mut loaded = vec![0xff; chunk.len()];
            // SAFETY: as above, and the buffer has the chunk's length.
            unsafe { copy.load(at, Address::of(loaded.as_mut_ptr())) };
            assert!(loaded == *chunk && copy.has_data(at) == (at != 0), "chunk {at}");
        }
    }
}
