//! Allocating and freeing device, pinned and managed memory, and registering the program's own.

use crate::abi::{Handle, Out};
use crate::card::cards;
use crate::driver::{Driver, lock};
use crate::entry::entries;
use crate::error::{
    HOST_MEMORY_ALREADY_REGISTERED, HOST_MEMORY_NOT_REGISTERED, INVALID_VALUE, Outcome, require,
    valid,
};
use crate::memory::block::{Kind, Site};
use crate::memory::plain::Residency;
use crate::memory::store::Store;
use crate::memory::{ALIGNMENT, space};
use crate::work::stream;

const PORTABLE: u32 = 1;
const DEVICE_MAP: u32 = 2;

/// The driver clears the output before it looks at the other arguments.
fn allocate(out: Out<u64>, take: impl FnOnce(&mut Driver, Handle) -> Outcome<u64>) -> Outcome {
    let mut driver = lock()?;
    let context = driver.current()?;
    driver.unsafe_call()?;
    out.set(0)?;
    out.set(take(&mut driver, context)?)
}

fn allocate_pinned(out: Out<u64>, size: u64, flags: u32) -> Outcome {
    allocate(out, |driver, context| {
        valid(flags < 8)?;
        if size == 0 {
            Ok(0)
        } else {
            driver.allocate(context, Kind::Pinned(flags | DEVICE_MAP), size)
        }
    })
}

/// Waits for the work of the block's context, which need not be the current one.
fn free(start: u64, suits: fn(&Kind) -> bool) -> Outcome {
    let mut driver = lock()?;
    driver.current_if_any()?;
    driver.unsafe_call()?;
    if start == 0 {
        return Ok(());
    }
    let block = driver.blocks.starting_at(start)?;
    valid(suits(&block.kind))?;
    let (id, context) = (block.id, block.context);
    match block.kind {
        Kind::Graph => return driver.free_graph_allocation(start),
        // The real driver does not wait, but here the work in progress would lose its bytes.
        Kind::Ordered(_) => {
            let block = driver.retire(start, None)?;
            driver.keep_for_pending_work(block);
            driver.release_spare_pool_memory();
            return Ok(());
        }
        _ => stream::drain(driver, context)?,
    }
    let mut driver = lock()?;
    valid(driver.blocks.starting_at(start)?.id == id)?;
    driver.blocks.remove(start).map(drop)
}

fn register(start: u64, size: u64, flags: u32) -> Outcome {
    let mut driver = lock()?;
    let (context, device) = (driver.current()?, driver.current_device()?);
    driver.unsafe_call()?;
    valid(start != 0 && size > 0 && flags < 16 && !space::contains(start))?;
    require(driver.blocks.overlapping(start, size).is_none(), HOST_MEMORY_ALREADY_REGISTERED)?;
    let page = start & !4095;
    let length = size.saturating_add(start - page) as usize;
    // SAFETY: an asynchronous `msync` only checks that the pages are mapped.
    valid(unsafe { libc::msync(page as _, length, libc::MS_ASYNC) } == 0)?;
    let site = Site::lent(start, Store::borrowed(start, size).into());
    driver.blocks.add(site, size, Kind::Registered(flags | DEVICE_MAP), context, device);
    Ok(())
}

entries!(
    #[since(3020)]
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) {
        let device = lock()?.current_device()?;
        free.offer(device.free());
        total.offer(cards().machine.card_size);
        Ok(())
    }
    #[since(3020)]
    fn cuMemAlloc_v2(out: Out<u64>, size: u64) {
        allocate(out, |driver, context| {
            valid(size > 0).and_then(|()| driver.allocate(context, Kind::Device, size))
        })
    }
    #[since(3020)]
    fn cuMemAllocPitch_v2(out: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element: u32) {
        allocate(out, |driver, context| {
            pitch.check().and(valid(width > 0 && height > 0 && [4, 8, 16].contains(&element)))?;
            let row = width.checked_next_multiple_of(ALIGNMENT).ok_or(INVALID_VALUE)?;
            let start = driver.allocate(context, Kind::Device, row.saturating_mul(height))?;
            pitch.set(row).map(|()| start)
        })
    }
    #[since(6000)]
    fn cuMemAllocManaged(out: Out<u64>, size: u64, flags: u32) {
        allocate(out, |driver, context| {
            valid(size > 0 && [1, 2].contains(&flags))?;
            driver.allocate(context, Kind::Managed(Residency::default()), size)
        })
    }
    #[since(3020)]
    fn cuMemFree_v2(start: u64) {
        free(start, |kind| {
            matches!(kind, Kind::Device | Kind::Managed(_) | Kind::Ordered(_) | Kind::Graph)
        })
    }
    #[since(3020)]
    fn cuMemAllocHost_v2(out: Out<u64>, size: u64) {
        allocate_pinned(out, size, 0)
    }
    #[since(2020)]
    fn cuMemHostAlloc(out: Out<u64>, size: u64, flags: u32) {
        allocate_pinned(out, size, flags)
    }
    #[since(2000)]
    fn cuMemFreeHost(start: u64) {
        free(start, |kind| matches!(kind, Kind::Pinned(_)))
    }
    #[since(4000)]
    fn cuMemHostRegister(start: u64, size: u64, flags: u32) {
        register(start, size, flags)
    }
    #[since(6050)]
    fn cuMemHostRegister_v2(start: u64, size: u64, flags: u32) {
        register(start, size, flags)
    }
    #[since(4000)]
    fn cuMemHostUnregister(start: u64) {
        let mut driver = lock()?;
        driver.current_if_any()?;
        driver.unsafe_call()?;
        driver.blocks.find(start).map_err(|_| HOST_MEMORY_NOT_REGISTERED)?;
        drop(driver);
        free(start, |kind| matches!(kind, Kind::Registered(_)))
    }
    #[since(2030)]
    fn cuMemHostGetFlags(out: Out<u32>, address: u64) {
        let driver = lock()?;
        driver.current()?;
        out.set(match driver.blocks.find(address)?.kind {
            Kind::Pinned(flags) | Kind::Registered(flags) => flags,
            Kind::Managed(_) => DEVICE_MAP,
            Kind::Mapped(_) => PORTABLE | DEVICE_MAP,
            _ => return Err(INVALID_VALUE),
        })
    }
    #[since(3020)]
    fn cuMemHostGetDevicePointer_v2(out: Out<u64>, address: u64, flags: u32) {
        let driver = lock()?;
        driver.current().and(valid(flags == 0))?;
        out.set(match driver.blocks.find(address)?.kind {
            Kind::Pinned(_) | Kind::Registered(_) => address,
            Kind::Mapped(_) => 0,
            _ => return Err(INVALID_VALUE),
        })
    }
);
