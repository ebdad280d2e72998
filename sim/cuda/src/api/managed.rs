//! Advice about managed memory, and moving it.

use crate::abi::{Handle, Location, Out};
use crate::card::Device;
use crate::driver::{Driver, lock};
use crate::entry::entries;
use crate::error::{INVALID_VALUE, NOT_SUPPORTED, Outcome, require, valid};
use crate::memory::block::Kind;
use crate::memory::plain::Residency;

const SET_READ_MOSTLY: u32 = 1;
const UNSET_READ_MOSTLY: u32 = 2;
const READ_MOSTLY: u32 = 1;

/// Also gives the size of the whole block.
fn managed(driver: &mut Driver, start: u64, size: u64) -> Outcome<(&mut Residency, u64)> {
    let block = driver.blocks.find_mut(start)?;
    valid(size <= block.end() - start)?;
    let Kind::Managed(residency) = &mut block.kind else { return Err(INVALID_VALUE) };
    Ok((residency, block.size))
}

fn advise(start: u64, size: u64, advice: u32) -> Outcome {
    let mut driver = lock()?;
    let (residency, _) = managed(&mut driver, start, size)?;
    if let SET_READ_MOSTLY | UNSET_READ_MOSTLY = advice {
        residency.read_mostly = advice == SET_READ_MOSTLY;
    }
    valid((1..=6).contains(&advice))
}

fn prefetch(start: u64, size: u64, ordinal: Option<i32>, stream: Handle) -> Outcome {
    let mut driver = lock()?;
    driver.stream(stream)?;
    let device = ordinal.map(Device::new).transpose()?;
    managed(&mut driver, start, size).map(|(residency, whole)| residency.move_to(device, whole))
}

entries!(
    #[since(8000)]
    fn cuMemAdvise(start: u64, size: u64, advice: u32, _ordinal: i32) {
        advise(start, size, advice)
    }
    #[since(12020)]
    fn cuMemAdvise_v2(start: u64, size: u64, advice: u32, _location: Location) {
        advise(start, size, advice)
    }
    #[since(8000, cuMemPrefetchAsync_ptsz)]
    fn cuMemPrefetchAsync(start: u64, size: u64, ordinal: i32, stream: Handle) {
        prefetch(start, size, (ordinal >= 0).then_some(ordinal), stream)
    }
    #[since(12020, cuMemPrefetchAsync_v2_ptsz)]
    fn cuMemPrefetchAsync_v2(start: u64, size: u64, to: Location, _flags: u32, stream: Handle) {
        prefetch(start, size, (to.kind == Location::DEVICE).then_some(to.id), stream)
    }
    #[since(8000)]
    fn cuMemRangeGetAttribute(out: Out<u32>, room: u64, attribute: u32, start: u64, size: u64) {
        let read_mostly = managed(&mut *lock()?, start, size)?.0.read_mostly;
        require(attribute == READ_MOSTLY, NOT_SUPPORTED).and(valid(room == 4))?;
        out.set(read_mostly.into())
    }
    #[since(6000, cuStreamAttachMemAsync_ptsz)]
    fn cuStreamAttachMemAsync(stream: Handle, start: u64, size: u64, flags: u32) {
        let mut driver = lock()?;
        driver.stream(stream).and(valid([1, 2, 4].contains(&flags)))?;
        managed(&mut driver, start, size).map(drop)
    }
);
