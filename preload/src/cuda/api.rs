//! The types and constants of `cuda.h` that we use.

use std::ffi::c_void;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::units::{Address, Bytes};

/// `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Status = Status(0);
    pub const INVALID_VALUE: Status = Status(1);
    pub const OUT_OF_MEMORY: Status = Status(2);
    pub const NOT_INITIALIZED: Status = Status(3);
    pub const INVALID_CONTEXT: Status = Status(201);
    pub const MAP_FAILED: Status = Status(205);
    pub const INVALID_HANDLE: Status = Status(400);
    pub const NOT_READY: Status = Status(600);
    pub const CONTEXT_IS_DESTROYED: Status = Status(709);
    pub const NOT_SUPPORTED: Status = Status(801);
    pub const UNKNOWN: Status = Status(999);

    #[inline]
    pub fn is_ok(self) -> bool {
        self == Status::SUCCESS
    }

    #[inline]
    pub fn result(self) -> Result<(), Fault> {
        match self.0 {
            0 => Ok(()),
            2 => Err(Fault::OutOfMemory),
            // The errors after which the header says that any further work fails.
            214 | 226 | 700 | 702 | 710 | 714..=719 | 721 => Err(Fault::Fatal(self.0)),
            code => Err(Fault::Other(code)),
        }
    }
}

impl From<Fault> for Status {
    fn from(fault: Fault) -> Status {
        match fault {
            Fault::OutOfMemory => Status::OUT_OF_MEMORY,
            Fault::Fatal(code) | Fault::Other(code) => Status(code),
            Fault::Unsuited => Status::NOT_SUPPORTED,
        }
    }
}

impl<T> From<Result<T, Fault>> for Status {
    #[inline]
    fn from(outcome: Result<T, Fault>) -> Status {
        outcome.map_or_else(Status::from, |_| Status::SUCCESS)
    }
}

/// The program's own call, ready to be made on the real driver.
pub trait Call: Fn() -> Status + Copy {}
impl<F: Fn() -> Status + Copy> Call for F {}

/// Where the program wants a result. It vouches that this is null or writable.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T> Out<T> {
    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Does nothing if the program passed null.
    #[inline]
    pub fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: an `Out` only comes from the arguments of a hook.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    /// What the driver wrote there.
    #[inline]
    pub fn get(self) -> T
    where
        T: Default,
    {
        // SAFETY: an `Out` only comes from the arguments of a hook.
        if self.is_null() { T::default() } else { unsafe { self.0.read_unaligned() } }
    }
}

impl<T: Default> Out<T> {
    /// Takes back what the driver wrote there.
    pub fn take(self) -> T {
        let value = self.get();
        self.set(T::default());
        value
    }
}

impl Out<c_void> {
    /// # Safety
    /// The program must expect a `T` there.
    pub unsafe fn typed<T>(self) -> Out<T> {
        Out(self.0.cast())
    }
}

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);
    )*};
}

handles!(
    Array, Ctx, Event, Exec, Function, Graph, GreenCtx, Library, MemPool, Module, Node, Stream
);

/// `CUdevice`.
pub type Ordinal = i32;

impl Stream {
    const PER_THREAD: Stream = Stream(2);

    /// The stream that a call means, in the form that the plain variants of calls take.
    #[inline]
    pub fn meant(self, per_thread: bool) -> Stream {
        if per_thread && self.0 == 0 { Stream::PER_THREAD } else { self }
    }

    pub fn is_per_thread(self) -> bool {
        self == Stream::PER_THREAD
    }
}

pub const STREAM_NON_BLOCKING: u32 = 1;
pub const EVENT_DISABLE_TIMING: u32 = 2;

/// The flags of `cuMemHostAlloc`. The first two are also those of `cuMemHostRegister`.
pub mod host {
    pub const PORTABLE: u32 = 1;
    pub const DEVICE_MAP: u32 = 2;
    pub const WRITE_COMBINED: u32 = 4;
    pub const ALL: u32 = 7;
}

/// `CUdevice_attribute`.
pub mod attribute {
    pub const TEXTURE_ALIGNMENT: u32 = 14;
    pub const MULTIPROCESSOR_COUNT: u32 = 16;
    pub const THREADS_PER_MULTIPROCESSOR: u32 = 39;
    /// Major, then minor.
    pub const CAPABILITY: [u32; 2] = [75, 76];
    pub const HOST_POINTER_FOR_REGISTERED_MEMORY: u32 = 91;
    pub const VMM: u32 = 102;
    pub const POSIX_FILE_DESCRIPTORS: u32 = 103;
    pub const RDMA_WITH_VMM: u32 = 110;
    pub const DECOMPRESS_ALGORITHMS: u32 = 136;
}

/// `CUlimit`.
pub mod limit {
    pub const STACK: u32 = 0;
    pub const PRINTF: u32 = 1;
    pub const HEAP: u32 = 2;
}

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub fn device(id: Ordinal) -> Location {
        Location { kind: 1, id }
    }

    pub fn ordinal(self) -> Option<Ordinal> {
        (self == Location::device(self.id)).then_some(self.id)
    }
}

pub const ALLOCATION_PINNED: u32 = 1;
pub const HANDLE_FILE_DESCRIPTOR: u32 = 1;
pub const USAGE_DECOMPRESS: u16 = 2;

/// `CUmemAllocationProp`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct HandleProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub windows_metadata: usize,
    pub compression: u8,
    pub rdma: u8,
    pub usage: u16,
    pub reserved: [u8; 4],
}

pub const READ_WRITE: u32 = 3;

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location,
    flags: u32,
}

impl Access {
    pub fn of(device: Ordinal, allowed: bool) -> Access {
        Access { location: Location::device(device), flags: if allowed { READ_WRITE } else { 0 } }
    }
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PoolProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub rest: [u64; 9],
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AllocationNode {
    pub pool: PoolProperties,
    pub access: [usize; 2],
    pub size: Bytes,
    pub address: Address,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelNode {
    pub function: Function,
    pub shape: [u32; 7],
    pub arguments: [usize; 2],
    pub kernel: Function,
    pub context: Ctx,
}

/// The start of `CUgraphNodeParams`, whose union is large enough for every kind of node.
#[repr(C)]
pub struct AnyNode {
    kind: u32,
    reserved: [u32; 3],
    kernel: KernelNode,
}

impl AnyNode {
    /// A copy, since the driver writes to the parameters of some kinds of node.
    ///
    /// # Safety
    /// `any` must be null or valid.
    pub unsafe fn kernel(any: *const AnyNode) -> Option<KernelNode> {
        // SAFETY: the caller's promise.
        unsafe { any.as_ref() }.filter(|any| any.kind == node::KERNEL).map(|any| any.kernel)
    }
}

/// `CUgraphNodeType`.
pub mod node {
    pub const KERNEL: u32 = 0;
    pub const CHILD: u32 = 4;
    pub const ALLOCATION: u32 = 10;
    pub const FREE: u32 = 11;
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ArrayShape {
    pub extent: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FlatArrayShape {
    pub extent: [u64; 2],
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY_MEMORY_REQUIREMENTS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ArrayNeeds {
    pub size: Bytes,
    pub rest: [u64; 3],
}

/// Makes a call that has one result, and gives that result.
#[inline]
pub fn ask<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T, Fault> {
    let mut result = T::default();
    call(&mut result).result().map(|()| result)
}
