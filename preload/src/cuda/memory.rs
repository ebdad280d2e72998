//! The backend of the pools: CUDA's ways to take and give back each sort of memory.

use std::time::{Duration, Instant};

use vramkeeper_core::backend::{Backend, Fault, Handle};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Directory, PAGE, Pool, largest_pinned};
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_core::{pinning, settings};

use super::api::*;
use super::capture;
use super::context::{self, Context};
use super::driver::*;

pub static POOLS: Directory<Memory> = Directory::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Device,
    Pinned,
    WriteCombined,
}

impl Sort {
    pub const COUNT: usize = 3;

    #[inline]
    pub fn kind(self) -> Kind {
        if self == Sort::Device { Kind::Device } else { Kind::Pinned }
    }
}

enum Source {
    Vmm(HandleProperties),
    /// Our own huge pages, which the driver registers several times faster than it allocates.
    Registered,
    /// `cuMemHostAlloc` with these flags.
    Allocated(u32),
}

pub struct Memory {
    pub context: &'static Context,
    pub sort: Sort,
    /// Larger requests are left to the driver, which refuses them without touching any page.
    pub largest: Bytes,
    source: Source,
}

impl Memory {
    pub fn pool(context: &'static Context, sort: Sort) -> Option<&'static Pool<Memory>> {
        let device = context.device;
        let registers = || {
            cuMemHostRegister_v2::present()
                && device.attribute(attribute::HOST_POINTER_FOR_REGISTERED_MEMORY) != 0
        };
        let source = match sort {
            Sort::Device => Source::Vmm(*device.pooling()?),
            _ if !settings::get().pool => return None,
            Sort::Pinned if registers() => Source::Registered,
            Sort::Pinned => Source::Allocated(0),
            Sort::WriteCombined => Source::Allocated(host::WRITE_COMBINED),
        };
        let largest = if sort == Sort::Device { device.gpu.total } else { largest_pinned() };
        let memory = Memory { context, sort, largest, source };
        Some(Pool::new(memory, device.account(), sort.kind(), largest, &POOLS))
    }
}

/// The driver lets go of a context's pinned memory when the context ends.
pub fn unpin(context: &Context, call: impl FnOnce() -> Status) -> Result<(), Fault> {
    match context.run(call) {
        Status::CONTEXT_IS_DESTROYED => Ok(()),
        status => status.result(),
    }
}

/// Unpinning waits for the device, and the program's launches wait for it in turn. With kernels
/// that wait for one another, as NCCL's do, that would never end. Unmapping does not wait.
pub fn can_unpin_quietly() -> bool {
    let mut quiet = true;
    context::each(|context| quiet = quiet && ends_within(context, Duration::from_millis(5)));
    quiet
}

pub fn set_access(start: Address, size: Bytes, access: &[Access]) -> Result<(), Fault> {
    // SAFETY: the count is the slice's.
    unsafe { cuMemSetAccess(start, size, access.as_ptr(), access.len()) }.result()
}

const EVERYWHERE: u32 = host::PORTABLE | host::DEVICE_MAP;

impl Backend for Memory {
    #[inline]
    fn owner(&self) -> u64 {
        self.context.owner()
    }

    fn reserve(&self, size: Bytes) -> Result<Address, Fault> {
        match self.source {
            Source::Vmm(_) => ask(|start| cuMemAddressReserve(start, size, PAGE, Address(0), 0)),
            Source::Registered => pinning::map(size).ok_or(Fault::Unsuited),
            Source::Allocated(flags) => {
                let start = ask(|start| cuMemHostAlloc(start, size, flags | EVERYWHERE))?;
                if !start.0.is_multiple_of(PAGE.0) {
                    cuMemFreeHost(start);
                    return Err(Fault::Unsuited);
                }
                Ok(start)
            }
        }
    }

    fn create(&self, size: Bytes) -> Result<Handle, Fault> {
        let Source::Vmm(properties) = &self.source else { return Ok(Handle::default()) };
        ask(|handle| cuMemCreate(handle, size, properties, 0))
    }

    fn map(&self, start: Address, size: Bytes, handle: Handle) -> Result<(), Fault> {
        match self.source {
            Source::Vmm(_) => cuMemMap(start, size, Bytes::ZERO, handle, 0).result(),
            Source::Registered => cuMemHostRegister_v2(start, size, EVERYWHERE).result(),
            Source::Allocated(_) => Ok(()),
        }
    }

    fn grant(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        let Source::Vmm(_) = self.source else { return Ok(()) };
        set_access(start, size, &self.context.access())
    }

    fn unmap(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        match self.source {
            Source::Vmm(_) => cuMemUnmap(start, size).result(),
            Source::Registered => unpin(self.context, || cuMemHostUnregister(start)),
            Source::Allocated(_) => Ok(()),
        }
    }

    fn release(&self, handle: Handle) -> Result<(), Fault> {
        let Source::Vmm(_) = self.source else { return Ok(()) };
        cuMemRelease(handle).result()
    }

    fn unreserve(&self, start: Address, size: Bytes) -> Result<(), Fault> {
        match self.source {
            Source::Vmm(_) => cuMemAddressFree(start, size).result(),
            Source::Registered => {
                pinning::unmap(start, size);
                Ok(())
            }
            Source::Allocated(_) => unpin(self.context, || cuMemFreeHost(start)),
        }
    }

    fn is_quiet(&self) -> bool {
        self.sort == Sort::Device || can_unpin_quietly()
    }

    fn joins_handles(&self) -> bool {
        self.sort == Sort::Device
    }
}

/// Whether the work that a context has been given ends soon enough.
pub fn ends_within(context: &Context, patience: Duration) -> bool {
    let Some(_pass) = capture::none_open() else { return false };
    let status = context.run(|| {
        let Ok(event) = ask(|event| cuEventCreate(event, EVENT_DISABLE_TIMING)) else {
            return Status::NOT_READY;
        };
        // Before CUDA 12.5 there is only the legacy stream to ask, which speaks for blocking streams.
        let recorded = cuCtxRecordEvent(context.handle(), event).is_ok();
        let query =
            || if recorded { cuEventQuery(event) } else { cuStreamQuery(Stream::default()) };
        let deadline = Instant::now() + patience;
        while query() == Status::NOT_READY && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
        let status = query();
        cuEventDestroy_v2(event);
        status
    });
    status != Status::NOT_READY
}
