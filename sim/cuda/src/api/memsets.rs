//! Memsets. Each width counts units of the value's size.

use crate::abi::Handle;
use crate::driver;
use crate::entry::entries;
use crate::error::{INVALID_VALUE, Outcome, valid};
use crate::memory::region::Claim;
use crate::work::transfer::{Extent, Side, Strides, fill};
use crate::work::{Work, nothing};

/// The start, the pitch, the width and the height.
pub struct Rows(pub u64, pub u64, pub u64, pub u64);

pub fn prepare(driver: &mut driver::Driver, rows: Rows, value: u32, unit: u64) -> Outcome<Work> {
    let Rows(start, pitch, width, height) = rows;
    let extent = Extent { width: width.checked_mul(unit).ok_or(INVALID_VALUE)?, height, depth: 1 };
    if extent.is_empty() {
        return Ok(nothing());
    }
    valid(start.is_multiple_of(unit) && (height == 1 || pitch.is_multiple_of(unit)))?;
    let strides = Strides { row: pitch, slice: 0 };
    let region = driver.region(start, extent.reach(strides)?, Claim::Device)?;
    driver.touch(start);
    Ok(fill(Side { region, strides }, extent, value, unit))
}

/// Only a memset of pinned memory, by a call without a stream, returns after the work.
fn set<T: Into<u32>>(rows: Rows, value: T, stream: Option<Handle>) -> Outcome {
    let mut driver = driver::lock()?;
    let waits = stream.is_none() && driver.blocks.find(rows.0).is_ok_and(|b| b.is_on_host());
    let stream = driver.stream(stream.unwrap_or(0))?;
    let work = prepare(&mut driver, rows, value.into(), size_of::<T>() as u64)?;
    if waits {
        crate::work::stream::complete(driver, stream, work)
    } else {
        driver.submit(stream, work)
    }
}

entries!(
    #[since(3020, cuMemsetD8_v2_ptds)]
    fn cuMemsetD8_v2(start: u64, value: u8, width: u64) {
        set(Rows(start, 0, width, 1), value, None)
    }
    #[since(3020, cuMemsetD16_v2_ptds)]
    fn cuMemsetD16_v2(start: u64, value: u16, width: u64) {
        set(Rows(start, 0, width, 1), value, None)
    }
    #[since(3020, cuMemsetD32_v2_ptds)]
    fn cuMemsetD32_v2(start: u64, value: u32, width: u64) {
        set(Rows(start, 0, width, 1), value, None)
    }
    #[since(3020, cuMemsetD2D8_v2_ptds)]
    fn cuMemsetD2D8_v2(start: u64, pitch: u64, value: u8, width: u64, height: u64) {
        set(Rows(start, pitch, width, height), value, None)
    }
    #[since(3020, cuMemsetD2D16_v2_ptds)]
    fn cuMemsetD2D16_v2(start: u64, pitch: u64, value: u16, width: u64, height: u64) {
        set(Rows(start, pitch, width, height), value, None)
    }
    #[since(3020, cuMemsetD2D32_v2_ptds)]
    fn cuMemsetD2D32_v2(start: u64, pitch: u64, value: u32, width: u64, height: u64) {
        set(Rows(start, pitch, width, height), value, None)
    }
    #[since(3020, cuMemsetD8Async_ptsz)]
    fn cuMemsetD8Async(start: u64, value: u8, width: u64, stream: Handle) {
        set(Rows(start, 0, width, 1), value, Some(stream))
    }
    #[since(3020, cuMemsetD16Async_ptsz)]
    fn cuMemsetD16Async(start: u64, value: u16, width: u64, stream: Handle) {
        set(Rows(start, 0, width, 1), value, Some(stream))
    }
    #[since(3020, cuMemsetD32Async_ptsz)]
    fn cuMemsetD32Async(start: u64, value: u32, width: u64, stream: Handle) {
        set(Rows(start, 0, width, 1), value, Some(stream))
    }
    #[since(3020, cuMemsetD2D8Async_ptsz)]
    fn cuMemsetD2D8Async(
        start: u64,
        pitch: u64,
        value: u8,
        width: u64,
        height: u64,
        stream: Handle,
    ) {
        set(Rows(start, pitch, width, height), value, Some(stream))
    }
    #[since(3020, cuMemsetD2D16Async_ptsz)]
    fn cuMemsetD2D16Async(
        start: u64,
        pitch: u64,
        value: u16,
        width: u64,
        height: u64,
        stream: Handle,
    ) {
        set(Rows(start, pitch, width, height), value, Some(stream))
    }
    #[since(3020, cuMemsetD2D32Async_ptsz)]
    fn cuMemsetD2D32Async(
        start: u64,
        pitch: u64,
        value: u32,
        width: u64,
        height: u64,
        stream: Handle,
    ) {
        set(Rows(start, pitch, width, height), value, Some(stream))
    }
);
