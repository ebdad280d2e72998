//! Copies and memsets of any shape, and when their calls return.

use std::sync::MutexGuard;

use super::{Sort, Work, stream};
use crate::abi::Handle;
use crate::driver::Driver;
use crate::error::{INVALID_VALUE, Outcome, valid};
use crate::memory::region::{Medium, Region};
use crate::memory::store::hold_in_place;

/// Bytes in a row, rows in a slice, and slices.
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// The bytes from one row to the next, and from one slice to the next.
#[derive(Clone, Copy, Default)]
pub struct Strides {
    pub row: u64,
    pub slice: u64,
}

impl Extent {
    pub fn linear(width: u64) -> Self {
        Self { width, height: 1, depth: 1 }
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }

    /// The bytes from the first to the last.
    pub fn reach(self, strides: Strides) -> Outcome<u64> {
        valid(self.height == 1 || self.width <= strides.row)?;
        let rows = (self.height - 1).saturating_mul(strides.row).saturating_add(self.width);
        (self.depth - 1).saturating_mul(strides.slice).checked_add(rows).ok_or(INVALID_VALUE)
    }

    fn rows(self, strides: Strides) -> impl Iterator<Item = u64> {
        let slice = move |z| (0..self.height).map(move |y| z * strides.slice + y * strides.row);
        (0..self.depth).flat_map(slice)
    }
}

#[derive(Clone)]
pub struct Side {
    pub region: Region,
    pub strides: Strides,
}

#[derive(Clone)]
pub struct Transfer {
    pub to: Side,
    pub from: Side,
    pub extent: Extent,
}

impl Transfer {
    fn run(&self) -> Outcome {
        let _held = hold_in_place();
        let (to, from) = (self.to.region.open()?, self.from.region.open()?);
        let Extent { width, .. } = self.extent;
        for (target, source) in
            self.extent.rows(self.to.strides).zip(self.extent.rows(self.from.strides))
        {
            let mut done = 0;
            while done < width {
                let ((target, room), (source, left)) =
                    (to.at(target + done), from.at(source + done));
                let size = (width - done).min(room).min(left);
                // SAFETY: both regions are open, and hold `size` bytes here.
                unsafe { target.copy_from(source, size as usize) };
                done += size;
            }
        }
        Ok(())
    }

    pub fn into_work(self) -> Work {
        Work::new(Sort::Copy, move || self.run())
    }

    /// Reads the source now, so that the caller may reuse it.
    fn staged(self) -> Outcome<Self> {
        let Extent { width, height, depth } = self.extent;
        let strides = Strides { row: width, slice: width * height };
        let buffer = Side { region: Region::scratch(strides.slice * depth), strides };
        Self { to: buffer.clone(), ..self.clone() }.run()?;
        Ok(Self { from: buffer, ..self })
    }

    /// Follows "API synchronization behavior" in the driver's manual. `stream` is `None` for the
    /// calls without `Async` in their name.
    pub fn start(self, mut driver: MutexGuard<Driver>, stream: Option<Handle>) -> Outcome {
        /// The real driver takes this much of a pageable upload without waiting for the stream.
        const STAGING_BUFFER: u64 = 2 << 20;
        let asynchronous = stream.is_some();
        let stream = driver.stream(stream.unwrap_or(0))?;
        let Extent { width, height, depth } = self.extent;
        let small = width.saturating_mul(height).saturating_mul(depth) <= STAGING_BUFFER;
        let captured = driver.capture_of(stream)?.is_some();
        match (self.from.region.medium, self.to.region.medium) {
            (Medium::Pageable, Medium::Device) if asynchronous && small && !captured => {
                driver.submit(stream, self.staged()?.into_work())
            }
            (Medium::Device, Medium::Device) => driver.submit(stream, self.into_work()),
            (Medium::Pinned, Medium::Device) | (Medium::Device, Medium::Pinned) if asynchronous => {
                driver.submit(stream, self.into_work())
            }
            _ => stream::complete(driver, stream, self.into_work()),
        }
    }
}

/// Fills with the lowest `unit` bytes of `value`. The extent's width is in bytes.
pub fn fill(to: Side, extent: Extent, value: u32, unit: u64) -> Work {
    Work::new(Sort::Memset, move || {
        let _held = hold_in_place();
        let opened = to.region.open()?;
        for row in extent.rows(to.strides) {
            let mut done = 0;
            while done < extent.width {
                let (start, room) = opened.at(row + done);
                let size = room.min(extent.width - done) as usize;
                // SAFETY: the region is open, and holds `size` bytes here.
                let bytes = unsafe { std::slice::from_raw_parts_mut(start, size) };
                let mut filled = size.min(unit as usize);
                bytes[..filled].copy_from_slice(&value.to_le_bytes()[..filled]);
                while filled < size {
                    let more = filled.min(size - filled);
                    bytes.copy_within(..more, filled);
                    filled += more;
                }
                done += size as u64;
            }
        }
        Ok(())
    })
}
