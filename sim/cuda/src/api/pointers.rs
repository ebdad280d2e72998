//! What the driver says about an address.

use std::fs::File;
use std::os::fd::IntoRawFd;

use crate::abi::{In, Out};
use crate::context;
use crate::driver::{Driver, lock};
use crate::entry::entries;
use crate::error::{
    INVALID_VALUE, NOT_FOUND, NOT_SUPPORTED, OPERATING_SYSTEM, Outcome, require, valid,
};
use crate::memory::block::{Block, Kind};
use crate::memory::pool::STEP;

const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const P2P_TOKENS: u32 = 5;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_LEGACY_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const POOL: u32 = 17;
const MAPPING_SIZE: u32 = 18;
const MAPPING_START: u32 = 19;
const MEMORY_BLOCK_ID: u32 = 20;
const IS_DECOMPRESS_CAPABLE: u32 = 21;

const PAGE: u64 = 4096;

fn write(out: Out<u64>, attribute: u32, value: u64) -> Outcome {
    match attribute {
        MEMORY_TYPE
        | SYNC_MEMOPS
        | IS_MANAGED
        | DEVICE_ORDINAL
        | IS_LEGACY_IPC_CAPABLE
        | MAPPED
        | IS_RDMA_CAPABLE
        | ACCESS_FLAGS
        | IS_DECOMPRESS_CAPABLE => out.cast().set(value as u32),
        _ => out.set(value),
    }
}

/// The start and size of the mapping that the block lies in.
fn mapping(block: &Block) -> (u64, u64) {
    match block.kind {
        Kind::Registered(_) => {
            let start = block.start - block.start % PAGE;
            (start, block.end().next_multiple_of(PAGE) - start)
        }
        Kind::Ordered(_) => (block.start, block.size.next_multiple_of(STEP)),
        _ => (block.start - block.view.offset, block.view.store.size),
    }
}

fn value(driver: &Driver, attribute: u32, address: u64) -> Outcome<u64> {
    let block = driver.blocks.find(address)?;
    let physical = match &block.kind {
        Kind::Mapped(mapping) => driver.physicals.get(&mapping.physical),
        _ => None,
    };
    let pool = if let Kind::Ordered(pool) = block.kind { pool } else { 0 };
    let (plain, managed) =
        (matches!(block.kind, Kind::Device), matches!(block.kind, Kind::Managed(_)));
    let on_host = block.is_on_host() || physical.is_some_and(|p| p.device.is_none());
    let range = driver.reservation(address, 1).unwrap_or((block.start, block.size));
    let access = driver.access(block, context::top().unwrap_or(0));
    Ok(match attribute {
        CONTEXT => block.context,
        MEMORY_TYPE => 2 - u64::from(on_host),
        DEVICE_POINTER => driver.bound().and(valid(access != 0)).map(|()| address)?,
        HOST_POINTER => valid(block.is_on_host() || managed).map(|()| address)?,
        P2P_TOKENS => valid(!on_host).map(|()| 0)?,
        SYNC_MEMOPS => block.sync_memops.into(),
        BUFFER_ID => block.id,
        IS_MANAGED => managed.into(),
        DEVICE_ORDINAL => block.device.index() as u64,
        IS_LEGACY_IPC_CAPABLE | IS_DECOMPRESS_CAPABLE => plain.into(),
        RANGE_START => range.0,
        RANGE_SIZE => range.1,
        MAPPED => 1,
        ALLOWED_HANDLE_TYPES => {
            let of_pool = driver.pools.get(&pool).map(|pool| pool.handle_types);
            physical.map(|p| p.properties.handle_types).or(of_pool).unwrap_or(0).into()
        }
        IS_RDMA_CAPABLE => physical.map_or(plain, |p| p.properties.rdma_capable != 0).into(),
        ACCESS_FLAGS => access.into(),
        POOL => pool,
        MAPPING_SIZE => mapping(block).1,
        MAPPING_START => mapping(block).0,
        MEMORY_BLOCK_ID => block.view.store.id,
        _ => return Err(INVALID_VALUE),
    })
}

/// What the plural call gives where the single one fails. `None` leaves the output alone.
fn fallback(driver: &Driver, attribute: u32, address: u64) -> Option<u64> {
    match attribute {
        HOST_POINTER if driver.blocks.find(address).is_err() => Some(address),
        DEVICE_ORDINAL => Some(-2i64 as u64),
        RANGE_START => driver.reservation(address, 1).ok().map(|(start, _)| start),
        RANGE_SIZE => driver.reservation(address, 1).ok().map(|(_, size)| size),
        _ => Some(0),
    }
}

entries!(
    #[since(4000)]
    fn cuPointerGetAttribute(out: Out<u64>, attribute: u32, address: u64) {
        write(out, attribute, value(&*lock()?, attribute, address)?)
    }
    #[since(7000)]
    fn cuPointerGetAttributes(count: u32, attributes: In<u32>, outs: In<Out<u64>>, address: u64) {
        let driver = lock()?;
        valid(count > 0)?;
        (0..count as usize).try_for_each(|index| {
            let (attribute, out) = (attributes.at(index)?, outs.at(index)?);
            out.check().and(valid((CONTEXT..=IS_DECOMPRESS_CAPABLE).contains(&attribute)))?;
            let found = value(&driver, attribute, address).ok();
            let found = found.or_else(|| fallback(&driver, attribute, address));
            found.map_or(Ok(()), |value| write(out, attribute, value))
        })
    }
    #[since(6000)]
    fn cuPointerSetAttribute(value: In<u32>, attribute: u32, address: u64) {
        let mut driver = lock()?;
        let (value, block) = (value.get()?, driver.blocks.find_mut(address)?);
        require(!matches!(block.kind, Kind::Mapped(_)), NOT_SUPPORTED)?;
        valid(attribute == SYNC_MEMOPS).map(|()| block.sync_memops = value != 0)
    }
    #[since(3020)]
    fn cuMemGetAddressRange_v2(start: Out<u64>, size: Out<u64>, address: u64) {
        let driver = lock()?;
        start.offer(0);
        size.offer(0);
        let context = driver.current()?;
        let usable =
            |b: &&Block| !matches!(b.kind, Kind::Mapped(_)) || driver.access(b, context) != 0;
        let block = driver.blocks.find(address).ok().filter(usable).ok_or(NOT_FOUND)?;
        start.offer(block.start);
        size.offer(block.size);
        Ok(())
    }
    #[since(11070)]
    fn cuMemGetHandleForAddressRange(out: Out<i32>, start: u64, size: u64, kind: u32, flags: u64) {
        let driver = lock()?;
        driver.current().and(out.check())?;
        valid(kind == 1 && flags <= 1 && size > 0 && (start | size).is_multiple_of(PAGE))?;
        let block = driver.blocks.find(start)?;
        valid(matches!(block.kind, Kind::Device | Kind::Ordered(_) | Kind::Mapped(_)))?;
        driver.region(start, size, crate::memory::region::Claim::Device)?;
        // No simulated device could use a real dma-buf, so the descriptor leads nowhere.
        out.set(File::open("/dev/null").map_err(|_| OPERATING_SYSTEM)?.into_raw_fd())
    }
);
