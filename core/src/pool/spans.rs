//! Large blocks, each alone in its segment.
//!
//! A handle can only be released whole. Since no two large blocks share one, a free always makes
//! its whole segment releasable. The one loss is *slack*, when a block reuses a segment larger
//! than itself, and all slack together is kept within a budget.
//!
//! When that budget stops reuse, new segments are built as *ladders*: one large handle and a row
//! of small ones, the rungs. A ladder fits every size in its octave, since the rungs that a block
//! does not reach stay idle and can be released from under it.

use std::collections::BTreeSet;

use super::PAGE;
use super::arena::Arena;
use super::block::{Request, Tenure};
use super::segment::{Segment, Teardown};
use super::shelf::{Shelf, Taken, Tick};
use crate::units::{Address, Bytes};

/// Sixteen rungs leave 2% of slack on average, and take about a millisecond to map.
const RUNGS: u64 = 16;

/// Up to here there are so few sizes that each soon has segments that fit exactly.
const SMALLEST_LADDER: Bytes = Bytes::mib(16);

/// The sizes of the pieces of a ladder that fits `size`, if that size is worth one.
pub(super) fn ladder(size: Bytes) -> Option<Vec<Bytes>> {
    let foot = Bytes(size.0.checked_next_power_of_two()? / 2);
    let rung = Bytes(foot.0 / RUNGS).max(PAGE);
    let rungs = std::iter::repeat_n(rung, (foot.0 / rung.0) as usize);
    (size > SMALLEST_LADDER).then(|| std::iter::once(foot).chain(rungs).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Miss {
    /// No idle segment is near the size.
    Absent,
    /// One is, but its slack would pass the budget.
    Loose,
}

#[derive(Debug)]
struct Span {
    segment: Segment,
    tenure: Option<Tenure>,
    /// The pieces that the block reaches. The rest of the segment is idle.
    used: Bytes,
    changed: Tick,
}

impl Span {
    #[inline]
    fn rank(&self, key: u32) -> (Bytes, bool, u32) {
        (self.segment.mapped(), self.segment.pieces.len() > 1, key)
    }
}

#[derive(Debug, Default)]
pub(super) struct Spans {
    spans: Arena<Span>,
    /// Segments without a block: by size, then ladders last, then by key.
    vacant: BTreeSet<(Bytes, bool, u32)>,
    slack: Bytes,
    idle: Bytes,
}

impl Spans {
    /// Adds a segment and puts the block in it. All of the segment counts as idle before that.
    pub fn add(&mut self, segment: Segment, request: Request, now: Tick) -> Taken {
        self.idle += segment.mapped();
        let key =
            self.spans.insert(Span { segment, tenure: None, used: Bytes::ZERO, changed: now });
        self.occupy(key, request, now)
    }

    pub fn idle(&self) -> Bytes {
        self.idle
    }

    pub fn slack(&self) -> Bytes {
        self.slack
    }

    /// Loose fits may spend half of `budget`, which leaves the other half to the ladders.
    #[inline]
    pub fn take(&mut self, request: Request, budget: Bytes, now: Tick) -> Result<Taken, Miss> {
        let size = request.size.round_up(PAGE);
        let fits = |&(_, _, key): &(Bytes, bool, u32), budget: Bytes| {
            self.spans[key].segment.cover(size) - size <= budget - self.slack
        };
        let nearest = self.vacant.range((size, false, 0)..).next();
        let nearest = nearest.filter(|rank| rank.0 <= size + size).ok_or(Miss::Absent)?;
        let rank = if nearest.0 == size || fits(nearest, Bytes(budget.0 / 2)) {
            *nearest
        } else {
            let top = Bytes(size.0.next_power_of_two());
            let ladder = self.vacant.range((top, true, 0)..=(top, true, u32::MAX)).next();
            *ladder.filter(|ladder| fits(ladder, budget)).ok_or(Miss::Loose)?
        };
        self.vacant.remove(&rank);
        Ok(self.occupy(rank.2, request, now))
    }

    #[inline]
    fn occupy(&mut self, key: u32, request: Request, now: Tick) -> Taken {
        let span = &mut self.spans[key];
        span.used = span.segment.cover(request.size);
        span.tenure = Some(Tenure::new(request));
        span.changed = now;
        self.slack += span.used - request.size.round_up(PAGE);
        self.idle -= span.used;
        Taken { key, start: span.segment.start, woken: span.used }
    }
}

impl Shelf for Spans {
    #[inline]
    fn find(&self, segment: u32, address: Address) -> Option<(u32, Address)> {
        let span = self.spans.get(segment)?;
        let start = span.segment.start;
        (span.tenure.is_some() && start <= address).then_some((segment, start))
    }

    #[inline]
    fn tenure(&mut self, key: u32) -> &mut Tenure {
        self.spans[key].tenure.as_mut().expect("the key is a block's")
    }

    #[inline]
    fn vacate(&mut self, key: u32, now: Tick) -> Bytes {
        let size = self.tenure(key).size;
        let span = &mut self.spans[key];
        let used = std::mem::take(&mut span.used);
        (span.tenure, span.changed) = (None, now);
        self.slack -= used - size.round_up(PAGE);
        self.idle += used;
        self.vacant.insert(span.rank(key));
        used
    }

    /// Single handles go first, oldest first, since a ladder is of use to more requests.
    fn shed(&mut self, cutoff: Tick, mut wanted: Bytes) -> Vec<Teardown> {
        let mut candidates: Vec<_> = (self.spans.iter())
            .filter(|(_, span)| span.changed <= cutoff && span.used < span.segment.mapped())
            .map(|(key, span)| (span.tenure.is_some(), span.rank(key).1, span.changed, key))
            .collect();
        candidates.sort_unstable();
        let mut shed = Vec::new();
        for (occupied, _, _, key) in candidates {
            if wanted == Bytes::ZERO {
                break;
            }
            let span = &mut self.spans[key];
            let teardown = if occupied {
                span.segment.shorten(span.used)
            } else {
                self.vacant.remove(&span.rank(key));
                self.spans.remove(key).segment.dismantle()
            };
            wanted -= teardown.charge;
            self.idle -= teardown.charge;
            shed.push(teardown);
        }
        shed
    }

    fn segment(&self, segment: u32) -> &Segment {
        &self.spans[segment].segment
    }

    fn segments(&self) -> Vec<&Segment> {
        self.spans.iter().map(|(_, span)| &span.segment).collect()
    }

    fn blocks(&self) -> Vec<(u32, Address)> {
        let blocks = self.spans.iter().filter(|(_, span)| span.tenure.is_some());
        blocks.map(|(key, span)| (key, span.segment.start)).collect()
    }
}
