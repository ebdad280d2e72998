//! The figures that only grow, and so outlive their process.

use crate::gpu::Kind;

pub(crate) const KINDS: usize = Kind::ALL.len();
pub(crate) const BUCKETS: usize = SIZE_BOUNDS.len() + 1;

/// The inclusive upper bounds of the size histogram: 1 KiB to 4 GiB, by factors of four. One more
/// bucket takes the rest.
pub const SIZE_BOUNDS: [u64; 12] = {
    let mut bounds = [1 << 10; 12];
    let mut index = 1;
    while index < bounds.len() {
        bounds[index] = bounds[index - 1] * 4;
        index += 1;
    }
    bounds
};

#[inline]
pub(crate) fn bucket(size: u64) -> usize {
    let bits = u64::BITS - size.saturating_sub(1).leading_zeros();
    (bits.saturating_sub(9) as usize / 2).min(BUCKETS - 1)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindCounters {
    /// Allocations in each bucket of [`SIZE_BOUNDS`]; not cumulative.
    pub sizes: [u64; BUCKETS],
    /// The sum of all sizes ever allocated.
    pub bytes: u64,
    /// Allocations that needed the driver.
    pub misses: u64,
    pub denials: u64,
    pub leaked_bytes: u64,
}

impl KindCounters {
    pub fn allocations(&self) -> u64 {
        self.sizes.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }
}

/// Copies staged in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Staged {
    pub copies: u64,
    pub bytes: u64,
    pub nanos: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Indexed by `Kind as usize`.
    pub kinds: [KindCounters; KINDS],
    pub waits: u64,
    pub wait_nanos: u64,
    pub to_device: Staged,
    pub to_host: Staged,
    /// Large copies that were left to the driver.
    pub staging_passed: u64,
}

impl Counters {
    pub fn denials(&self) -> u64 {
        self.kinds.iter().fold(0, |sum, kind| sum.saturating_add(kind.denials))
    }

    pub fn add(&mut self, other: &Counters) {
        for (sum, more) in self.words().zip(other.clone().words()) {
            *sum = sum.saturating_add(*more);
        }
    }

    /// Every counter, in the order that the totals file stores them.
    pub fn words(&mut self) -> impl Iterator<Item = &mut u64> {
        let kinds = self.kinds.iter_mut().flat_map(|kind| {
            let KindCounters { sizes, bytes, misses, denials, leaked_bytes } = kind;
            sizes.iter_mut().chain([bytes, misses, denials, leaked_bytes])
        });
        let staged = [&mut self.to_device, &mut self.to_host]
            .into_iter()
            .flat_map(|Staged { copies, bytes, nanos }| [copies, bytes, nanos]);
        kinds.chain(staged).chain([&mut self.waits, &mut self.wait_nanos, &mut self.staging_passed])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_falls_in_the_first_bucket_whose_bound_holds_it() {
        for (index, bound) in SIZE_BOUNDS.into_iter().enumerate() {
            assert_eq!((bucket(bound), bucket(bound + 1)), (index, index + 1));
        }
        assert_eq!((bucket(0), bucket(u64::MAX)), (0, BUCKETS - 1));
    }
}
