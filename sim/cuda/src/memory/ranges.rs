//! First-fit allocation of numbers.

use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each free range, by its start.
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn new(range: Range<u64>) -> Self {
        Self(BTreeMap::from([(range.start, range.end)]))
    }

    pub fn take(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let start = self.0.iter().find_map(|(&start, &end)| {
            let start = start.checked_next_multiple_of(alignment)?;
            (start.checked_add(size)? <= end).then_some(start)
        })?;
        self.take_at(start, size)
    }

    pub fn take_at(&mut self, start: u64, size: u64) -> Option<u64> {
        let end = start.checked_add(size)?;
        let (before, after) = self.around(start..end)?;
        self.0.remove(&before);
        self.0.extend([(before, start), (end, after)].into_iter().filter(|(from, to)| from < to));
        Some(start)
    }

    pub fn give(&mut self, start: u64, size: u64) {
        let end = self.0.remove(&(start + size)).unwrap_or(start + size);
        let before = self.0.range(..start).next_back().filter(|&(_, &end)| end == start);
        self.0.insert(before.map_or(start, |(&start, _)| start), end);
    }

    pub fn is_free(&self, range: Range<u64>) -> bool {
        self.around(range).is_some()
    }

    fn around(&self, range: Range<u64>) -> Option<(u64, u64)> {
        let (&start, &end) = self.0.range(..=range.start).next_back()?;
        (range.end <= end).then_some((start, end))
    }
}
