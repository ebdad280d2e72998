//! IPC handles for pooled blocks.
//!
//! The driver's handle names the whole of the memory that a block lies in. We keep its bytes as
//! they are, because MPI libraries rewrite the file descriptor at its start, and put the block's
//! place in the last eight, which Intel's driver leaves unused.

use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use vramkeeper_core::lock::Lock;
use vramkeeper_core::pool::{Block, PAGE, fresh_id};
use vramkeeper_core::say;
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::backend::DIRECTORY;
use super::driver::{self, fetch};
use super::pointers;

type IpcHandle = ze_ipc_mem_handle_t;

/// From the top: 12 bits of tag, which is also the format's version, 12 of offset and 40 of size.
const TAG: u64 = 0xb6d;
const TRAILER: usize = 56;
/// Blocks are aligned to this, and start in the first page of their memory.
const GRAIN: u64 = 512;

fn trailer(handle: &IpcHandle) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| handle.data[TRAILER + index]))
}

/// The driver's own handle, and the block's offset and size if the handle is one of ours.
fn split(mut handle: IpcHandle) -> (IpcHandle, Option<(Bytes, Bytes)>) {
    let word = trailer(&handle);
    if word >> 52 != TAG {
        return (handle, None);
    }
    handle.data[TRAILER..].fill(0);
    (handle, Some((Bytes((word >> 40 & 0xfff) * GRAIN), Bytes(word & ((1 << 40) - 1)))))
}

struct Export {
    context: Handle,
    start: Address,
    /// As the program has it.
    handle: IpcHandle,
}

struct Import {
    context: Handle,
    block: Block,
    /// The address that the driver gave.
    base: Address,
    /// The driver may answer a handle that is open already with the same address.
    opened: usize,
}

static EXPORTS: Lock<Vec<Export>> = Lock::new(Vec::new());
static IMPORTS: Lock<BTreeMap<Address, Import>> = Lock::new(BTreeMap::new());
/// Keeps both locks off the paths of programs that share nothing.
static IN_USE: AtomicBool = AtomicBool::new(false);

/// `ask` has the driver write the handle for an address.
pub fn export(
    address: Address,
    out: &mut IpcHandle,
    ask: impl FnOnce(Address, &mut IpcHandle) -> Status,
) -> Result<(), Status> {
    let Some(place) = DIRECTORY.find(address) else { return check(ask(address, out)) };
    let Some(block) = place.block() else { return check(ask(pointers::nowhere(), out)) };
    let (context, offset) = (place.pool.backend().context(), block.start.0 % PAGE.0);
    let mut handle = IpcHandle::default();
    check(ask(Address(block.start.0 - offset), &mut handle))?;
    if trailer(&handle) != 0 {
        say!("this driver's IPC handles have no room for a pooled block's place; use --pool off");
        driver::zeMemPutIpcHandle(context, handle);
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    }
    if offset != 0 {
        static TOLD: Once = Once::new();
        TOLD.call_once(|| {
            say!(
                "a small pooled block is being shared: the process that opens it must run under \
                 vramkeeper too, or else this one with --pool off"
            );
        });
    }
    let word = TAG << 52 | (offset / GRAIN) << 40 | block.size.0;
    handle.data[TRAILER..].copy_from_slice(&word.to_le_bytes());
    IN_USE.store(true, Ordering::Relaxed);
    EXPORTS.lock().push(Export { context, start: block.start, handle });
    *out = handle;
    Ok(())
}

/// The program gives a handle back. One whose block it has freed has been given back already.
pub fn put(handle: IpcHandle, call: impl FnOnce(IpcHandle) -> Status) -> Status {
    let (drivers, place) = split(handle);
    let exported =
        || EXPORTS.lock().extract_if(.., |export| export.handle.data == handle.data).next();
    if place.is_none() || exported().is_some() { call(drivers) } else { ZE_RESULT_SUCCESS }
}

/// A free ends the handles of its allocation. Left open, they would keep its memory on the card.
#[inline]
pub fn withdraw(start: Address) {
    if IN_USE.load(Ordering::Relaxed) {
        withdraw_where(|export| export.start == start);
    }
}

fn withdraw_where(over: impl Fn(&Export) -> bool) {
    let ended: Vec<_> = EXPORTS.lock().extract_if(.., |export| over(export)).collect();
    for export in ended {
        driver::zeMemPutIpcHandle(export.context, split(export.handle).0);
    }
}

/// `call` has the driver open a handle.
pub fn open(
    context: Handle,
    handle: IpcHandle,
    call: impl FnOnce(IpcHandle) -> Result<Address, Status>,
) -> Result<Address, Status> {
    let (drivers, place) = split(handle);
    let base = call(drivers)?;
    let Some((offset, size)) = place else { return Ok(base) };
    let mapped = fetch(|size| driver::zeMemGetAddressRange(context, base, &mut Address(0), size));
    if size == Bytes::ZERO || mapped.is_ok_and(|mapped| offset + size > mapped) {
        driver::zeMemCloseIpcHandle(context, base);
        return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
    }
    let block = Block { start: base + offset, size, marks: 0, id: fresh_id() };
    IN_USE.store(true, Ordering::Relaxed);
    let mut imports = IMPORTS.lock();
    let import = imports.entry(block.start).or_insert(Import { context, block, base, opened: 0 });
    (import.block.size, import.opened) = (size, import.opened + 1);
    Ok(block.start)
}

/// `call` has the driver close what it opened at an address.
pub fn close(start: Address, call: impl FnOnce(Address) -> Status) -> Status {
    let mut imports = IMPORTS.lock();
    let Some(import) = imports.get_mut(&start) else {
        drop(imports);
        return pointers::unless_pooled(start, || call(start));
    };
    let status = call(import.base);
    import.opened -= usize::from(status == ZE_RESULT_SUCCESS);
    if import.opened == 0 {
        imports.remove(&start);
    }
    status
}

/// The other process's block that holds `address`.
#[inline]
pub fn imported(address: Address) -> Option<Block> {
    IN_USE.load(Ordering::Relaxed).then_some(())?;
    let block = IMPORTS.lock().range(..=address).next_back()?.1.block;
    (address - block.start < block.size).then_some(block)
}

pub fn retire(context: Handle) {
    withdraw_where(|export| export.context == context);
    IMPORTS.lock().retain(|_, import| import.context != context);
}
