//! Small blocks, carved from one-page slabs by best fit in constant time.
//!
//! Small blocks never share a handle with large ones, so a forgotten one pins a single page, as it
//! does on the bare driver.

use super::PAGE;
use super::arena::Arena;
use super::bits::Bits;
use super::block::{Request, Tenure};
use super::segment::{Segment, Teardown};
use super::shelf::{Shelf, Taken, Tick};
use crate::table::Table;
use crate::units::{Address, Bytes};

/// The alignment of the CUDA driver's own allocations, and the unit of offsets and lengths here.
pub(super) const GRAIN: u64 = 512;
const GRAINS: u16 = (PAGE.0 / GRAIN) as u16;
const NONE: u32 = u32::MAX;

/// Whether a request belongs here. Past half a page, two blocks could not share a slab.
#[inline]
pub(super) fn is_small(request: Request) -> bool {
    request.size.max(request.alignment).0 <= PAGE.0 / 2
}

/// A stretch of one slab: a block, or the gap between blocks.
#[derive(Debug)]
struct Run {
    slab: u32,
    offset: u16,
    length: u16,
    /// The runs beside it in the slab.
    below: u32,
    above: u32,
    /// For a gap, its neighbours among the gaps of the same length.
    previous: u32,
    next: u32,
    tenure: Option<Tenure>,
}

#[derive(Debug)]
struct Slab {
    segment: Segment,
    starts: Bits,
    blocks: Table<u16, u32>,
    emptied: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Slabs {
    slabs: Arena<Slab>,
    runs: Arena<Run>,
    /// The first gap of each length less one. Empty until the first slab comes.
    gaps: Vec<u32>,
    lengths: Bits,
}

impl Slabs {
    /// Adds an empty slab, which counts as idle.
    pub fn add(&mut self, segment: Segment, now: Tick) -> u32 {
        self.gaps.resize(GRAINS.into(), NONE);
        let slab =
            Slab { segment, starts: Bits::default(), blocks: Table::default(), emptied: now };
        let slab = self.slabs.insert(slab);
        let run = self.insert_run(slab, 0, GRAINS, NONE, NONE);
        self.list(run);
        slab
    }

    #[inline]
    pub fn take(&mut self, request: Request) -> Option<Taken> {
        let length = request.size.0.div_ceil(GRAIN) as u16;
        let alignment = request.alignment.0.div_ceil(GRAIN) as u16;
        let found = self.lengths.at_least(length + alignment - 2)?;
        let mut key = self.gaps[usize::from(found)];
        self.unlist(key);
        let padding = self.runs[key].offset.wrapping_neg() & (alignment - 1);
        if padding > 0 {
            let aligned = self.split(key, padding);
            self.list(key);
            key = aligned;
        }
        if self.runs[key].length > length {
            let rest = self.split(key, length);
            self.list(rest);
        }
        let run = &mut self.runs[key];
        run.tenure = Some(Tenure::new(request));
        let slab = &mut self.slabs[run.slab];
        slab.starts.insert(run.offset);
        slab.blocks.insert(run.offset, key);
        let woken = if found + 1 == GRAINS { PAGE } else { Bytes::ZERO };
        Some(Taken { key, start: slab.address(run.offset), woken })
    }

    #[inline]
    fn insert_run(&mut self, slab: u32, offset: u16, length: u16, below: u32, above: u32) -> u32 {
        let (previous, next) = (NONE, NONE);
        self.runs.insert(Run { slab, offset, length, below, above, previous, next, tenure: None })
    }

    /// Cuts a run after `length`, and gives the upper part.
    #[inline]
    fn split(&mut self, key: u32, length: u16) -> u32 {
        let Run { slab, offset, length: whole, above, .. } = self.runs[key];
        let upper = self.insert_run(slab, offset + length, whole - length, key, above);
        let run = &mut self.runs[key];
        (run.length, run.above) = (length, upper);
        if above != NONE {
            self.runs[above].below = upper;
        }
        upper
    }

    #[inline]
    fn absorb_above(&mut self, key: u32) {
        let upper = self.runs.remove(self.runs[key].above);
        let run = &mut self.runs[key];
        (run.length, run.above) = (run.length + upper.length, upper.above);
        if upper.above != NONE {
            self.runs[upper.above].below = key;
        }
    }

    #[inline]
    fn is_gap(&self, key: u32) -> bool {
        self.runs.get(key).is_some_and(|run| run.tenure.is_none())
    }

    #[inline]
    fn list(&mut self, key: u32) {
        let run = &mut self.runs[key];
        let next = std::mem::replace(&mut self.gaps[usize::from(run.length - 1)], key);
        (run.previous, run.next) = (NONE, next);
        self.lengths.insert(run.length - 1);
        if next != NONE {
            self.runs[next].previous = key;
        }
    }

    #[inline]
    fn unlist(&mut self, key: u32) {
        let Run { length, previous, next, .. } = self.runs[key];
        if next != NONE {
            self.runs[next].previous = previous;
        }
        if previous != NONE {
            self.runs[previous].next = next;
            return;
        }
        self.gaps[usize::from(length - 1)] = next;
        if next == NONE {
            self.lengths.remove(length - 1);
        }
    }
}

impl Slab {
    #[inline]
    fn address(&self, offset: u16) -> Address {
        self.segment.start + Bytes(u64::from(offset) * GRAIN)
    }
}

impl Shelf for Slabs {
    #[inline]
    fn find(&self, segment: u32, address: Address) -> Option<(u32, Address)> {
        let slab = self.slabs.get(segment)?;
        let distance = address.0.checked_sub(slab.segment.start.0).filter(|&d| d < PAGE.0)?;
        let offset = slab.starts.at_most((distance / GRAIN) as u16)?;
        Some((*slab.blocks.get(&offset)?, slab.address(offset)))
    }

    #[inline]
    fn tenure(&mut self, key: u32) -> &mut Tenure {
        self.runs[key].tenure.as_mut().expect("the key is a block's")
    }

    #[inline]
    fn vacate(&mut self, mut key: u32, now: Tick) -> Bytes {
        let run = &mut self.runs[key];
        run.tenure = None;
        let Run { below, above, .. } = *run;
        let slab = &mut self.slabs[run.slab];
        slab.starts.remove(run.offset);
        slab.blocks.remove(&run.offset);
        slab.emptied = now;
        if self.is_gap(above) {
            self.unlist(above);
            self.absorb_above(key);
        }
        if self.is_gap(below) {
            self.unlist(below);
            self.absorb_above(below);
            key = below;
        }
        self.list(key);
        if self.runs[key].length == GRAINS { PAGE } else { Bytes::ZERO }
    }

    fn shed(&mut self, cutoff: Tick, mut wanted: Bytes) -> Vec<Teardown> {
        let mut shed = Vec::new();
        let mut key = self.gaps.last().copied().unwrap_or(NONE);
        while key != NONE && wanted > Bytes::ZERO {
            let Run { slab, next, .. } = self.runs[key];
            if self.slabs[slab].emptied <= cutoff {
                self.unlist(key);
                self.runs.remove(key);
                shed.push(self.slabs.remove(slab).segment.dismantle());
                wanted -= PAGE;
            }
            key = next;
        }
        shed
    }

    fn segment(&self, segment: u32) -> &Segment {
        &self.slabs[segment].segment
    }

    fn segments(&self) -> Vec<&Segment> {
        self.slabs.iter().map(|(_, slab)| &slab.segment).collect()
    }

    fn blocks(&self) -> Vec<(u32, Address)> {
        let blocks = self.runs.iter().filter(|(_, run)| run.tenure.is_some());
        blocks.map(|(key, run)| (key, self.slabs[run.slab].address(run.offset))).collect()
    }
}
