//! The pools: one for each context and device, and one for each context's host memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};

use vramkeeper_core::backend::{self, Backend, Fault};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Directory, PAGE, Pool};
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::cards::Device;
use super::driver::{self, attempt, fault, fetch};

pub static DIRECTORY: Directory<Memory> = Directory::new();
static POOLS: RwLock<Vec<&'static Pool<Memory>>> = RwLock::new(Vec::new());

/// Device memory is physical memory mapped into reserved addresses. Host memory is the driver's
/// plain allocations, which every version of it has.
pub struct Memory {
    /// Null while the pool waits for another context.
    context: AtomicUsize,
    /// Null for host memory.
    pub device: Handle,
}

impl Memory {
    pub fn context(&self) -> Handle {
        Handle(self.context.load(Ordering::Relaxed))
    }

    pub fn is_host(&self) -> bool {
        self.device == Handle::NULL
    }

    /// Gives something back. What a destroyed context still held has gone with it.
    fn undo(&self, call: impl FnOnce(Handle) -> Status) -> Result<(), Fault> {
        match self.context() {
            Handle::NULL => Ok(()),
            context => attempt(call(context)),
        }
    }

    /// Runs a step that only device memory has.
    fn on_device(&self, call: impl FnOnce(Handle) -> Status) -> Result<(), Fault> {
        if self.is_host() { Ok(()) } else { self.undo(call) }
    }
}

impl Backend for Memory {
    fn owner(&self) -> u64 {
        self.context().0 as u64
    }

    fn reserve(&self, size: Bytes) -> Result<Address, Fault> {
        let start = fetch(|start| match self.is_host() {
            true => driver::allocate_host(self.context(), size, start),
            false => driver::zeVirtualMemReserve(self.context(), Address(0), size, start),
        })
        .map_err(fault)?;
        if !start.0.is_multiple_of(PAGE.0) {
            self.unreserve(start, size)?;
            return Err(Fault::Unsuited);
        }
        Ok(start)
    }

    fn create(&self, size: Bytes) -> Result<backend::Handle, Fault> {
        let (stype, size) = (ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size.as_usize());
        let mut desc = ze_physical_mem_desc_t { stype, size, ..Default::default() };
        let mut memory = Handle::NULL;
        self.on_device(|at| driver::zePhysicalMemCreate(at, self.device, &mut desc, &mut memory))?;
        Ok(backend::Handle(memory.0 as u64))
    }

    fn map(&self, start: Address, size: Bytes, memory: backend::Handle) -> Result<(), Fault> {
        let (memory, access) = (Handle(memory.0 as usize), ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
        self.on_device(|at| driver::zeVirtualMemMap(at, start, size, memory, Bytes::ZERO, access))
    }

    /// A kernel may reach the memory through a pointer that the driver never sees.
    fn grant(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        self.on_device(|at| driver::zeContextMakeMemoryResident(at, self.device, start, size))
    }

    fn unmap(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        self.on_device(|context| driver::zeVirtualMemUnmap(context, start, size))
    }

    fn release(&self, memory: backend::Handle) -> Result<(), Fault> {
        self.on_device(|context| driver::zePhysicalMemDestroy(context, Handle(memory.0 as usize)))
    }

    fn unreserve(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        self.undo(|context| match self.is_host() {
            true => driver::zeMemFree(context, start),
            false => driver::zeVirtualMemFree(context, start, size),
        })
    }

    // `joins_handles` stays false: an IPC handle names one piece of physical memory.
}

/// The pool for memory of that kind, or nothing on a driver that lacks what pooling needs. For
/// host memory, `device` is the one whose card is charged.
#[inline]
pub fn pool(context: Handle, device: Device, kind: Kind) -> Option<&'static Pool<Memory>> {
    let handle = if kind == Kind::Pinned { Handle::NULL } else { device.handle };
    let find = |pools: &[&'static Pool<Memory>], context: Handle| {
        let mut pools = pools.iter().copied();
        pools.find(|pool| pool.backend().context() == context && pool.backend().device == handle)
    };
    if let Some(pool) = find(&POOLS.read().unwrap_or_else(PoisonError::into_inner), context) {
        return Some(pool);
    }
    if !can_wait(device.driver) || (kind != Kind::Pinned && !can_map(context, handle)) {
        return None;
    }
    let account = device.card.account();
    let mut pools = POOLS.write().unwrap_or_else(PoisonError::into_inner);
    let pool = find(&pools, context).or_else(|| find(&pools, Handle::NULL)).unwrap_or_else(|| {
        let memory = Memory { context: AtomicUsize::new(0), device: handle };
        pools.push(Pool::new(memory, account, kind, device.size, &DIRECTORY));
        pools[pools.len() - 1]
    });
    pool.backend().context.store(context.0, Ordering::Relaxed);
    Some(pool)
}

/// The free policies need `zeCommandListHostSynchronize`, which came with version 1.6.
fn can_wait(driver: Handle) -> bool {
    driver != Handle::NULL
        && driver::zeCommandListHostSynchronize::present()
        && fetch(|version| driver::zeDriverGetApiVersion(driver, version))
            .is_ok_and(|version| version >= api_version(6))
}

fn can_map(context: Handle, device: Handle) -> bool {
    fetch(|page| driver::zeVirtualMemQueryPageSize(context, device, PAGE, page))
        .is_ok_and(|page| PAGE.0.is_multiple_of(page.0))
}

/// Empties the pools of a context that is about to be destroyed, and frees them for another.
pub fn retire(context: Handle) {
    let pools = POOLS.write().unwrap_or_else(PoisonError::into_inner);
    for pool in pools.iter().filter(|pool| pool.backend().context() == context) {
        pool.drain();
        pool.backend().context.store(0, Ordering::Relaxed);
        // Again, to write off whatever the driver would not take back.
        pool.drain();
    }
}
