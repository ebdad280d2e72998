//! Contexts: which is current, what each costs, and what ends with it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

use crate::abi::Handle;
use crate::card::{Charge, Device, cards};
use crate::code::ptx::Needs;
use crate::driver::{self, Driver, new_handle};
use crate::error::{CONTEXT_IS_DESTROYED, Error, INVALID_CONTEXT, OUT_OF_MEMORY, Outcome, valid};
use crate::memory::GRANULE;
use crate::memory::block::Kind;
use crate::memory::plain::Chunks;
use crate::work::stream::Stream;

pub const STACK_LIMIT: usize = 0;
pub const HEAP_LIMIT: usize = 2;
pub const DEFAULT_LIMITS: [u64; 7] = [1024, 8_650_752, 8 << 20, 0, 2048, 64, 11_796_480];

const THREADS_PER_MULTIPROCESSOR: u64 = 2048;

/// A real context costs about 2 KiB for each thread that the device can hold at once.
pub fn multiprocessors() -> u64 {
    (cards().machine.context_cost / (THREADS_PER_MULTIPROCESSOR << 11)).max(1)
}

const MOST_LOCAL_MEMORY: u64 = 512 << 10;

/// The first fatal error of a context's work. It stays until the context ends.
pub type Fault = Arc<OnceLock<Error>>;

pub struct Context {
    pub device: Device,
    pub id: u64,
    pub flags: u32,
    pub attachments: u32,
    pub fault: Fault,
    pub limits: [u64; 7],
    /// The contexts whose memory this one may use.
    pub peers: BTreeSet<Handle>,
    pub legacy_stream: Handle,
    pub thread_streams: Vec<(ThreadId, Handle)>,
    pub chunks: Chunks,
    /// What the driver's own functions add to each thread's stack.
    call_stack: u64,
    charge: Charge,
    heap: Option<Charge>,
}

pub struct Primary {
    /// The same before and after a reset.
    pub handle: Handle,
    pub retains: u32,
    pub flags: u32,
}

impl Primary {
    pub fn new() -> Self {
        Self { handle: new_handle(), retains: 0, flags: 0 }
    }
}

impl Context {
    pub fn healthy(&self) -> Outcome {
        self.fault.get().map_or(Ok(()), |error| Err(*error))
    }

    pub fn set_limit(&mut self, limit: usize, value: u64) -> Outcome {
        valid(limit != HEAP_LIMIT || self.heap.is_none())?;
        if limit == STACK_LIMIT {
            valid(value <= MOST_LOCAL_MEMORY)?;
            self.resize_stacks(value + self.call_stack)?;
        }
        self.limits[limit] = value;
        Ok(())
    }

    /// Makes room for code that calls the driver's functions. Only the context's end returns it.
    pub fn support(&mut self, call_stack: u64) -> Outcome {
        let call_stack = call_stack.max(self.call_stack);
        self.resize_stacks(self.limits[STACK_LIMIT] + call_stack)?;
        self.call_stack = call_stack;
        Ok(())
    }

    fn resize_stacks(&mut self, size: u64) -> Outcome {
        let threads = multiprocessors() * THREADS_PER_MULTIPROCESSOR;
        let stacks = size.saturating_sub(DEFAULT_LIMITS[STACK_LIMIT]) * threads;
        self.charge.resize(cards().machine.context_cost + stacks.next_multiple_of(GRANULE))
    }

    /// Takes the memory that kernels need before they can run.
    pub fn provide(&mut self, needs: Needs) -> Outcome {
        if needs.local_size > self.limits[STACK_LIMIT] {
            self.set_limit(STACK_LIMIT, needs.local_size)?;
        }
        if needs.heap && self.heap.is_none() {
            let size = self.limits[HEAP_LIMIT].checked_next_multiple_of(GRANULE);
            self.heap = Some(Charge::new(self.device, size.ok_or(OUT_OF_MEMORY)?)?);
        }
        Ok(())
    }
}

const DEPTH: usize = 64;

// No destructor, so that calls from other thread-local destructors and from `atexit` still work.
thread_local! {
    static STACK: [Cell<Handle>; DEPTH] = const { [const { Cell::new(0) }; DEPTH] };
    static HEIGHT: Cell<usize> = const { Cell::new(0) };
}

/// The top of this thread's stack, which may have been destroyed since.
pub fn top() -> Option<Handle> {
    HEIGHT.get().checked_sub(1).map(|index| STACK.with(|stack| stack[index].get()))
}

pub fn push(context: Handle) -> Outcome {
    valid(HEIGHT.get() < DEPTH)?;
    STACK.with(|stack| stack[HEIGHT.replace(HEIGHT.get() + 1)].set(context));
    Ok(())
}

pub fn pop() -> Option<Handle> {
    top().inspect(|_| HEIGHT.set(HEIGHT.get() - 1))
}

impl Driver {
    /// The current context, even if it has had a fault.
    pub fn bound(&self) -> Outcome<Handle> {
        let handle = top().ok_or(INVALID_CONTEXT)?;
        self.contexts.contains_key(&handle).then_some(handle).ok_or(CONTEXT_IS_DESTROYED)
    }

    pub fn current(&self) -> Outcome<Handle> {
        let handle = self.bound()?;
        self.contexts[&handle].healthy().map(|()| handle)
    }

    pub fn current_device(&self) -> Outcome<Device> {
        Ok(self.contexts[&self.current()?].device)
    }

    /// For calls that need no context, but that fail if the current one is unusable.
    pub fn current_if_any(&self) -> Outcome {
        top().map_or(Ok(()), |_| self.current().map(drop))
    }

    /// The named context, or the current one for null.
    pub fn context(&mut self, handle: Handle) -> Outcome<&mut Context> {
        let handle = if handle == 0 { self.bound()? } else { handle };
        self.contexts.get_mut(&handle).ok_or(INVALID_CONTEXT)
    }

    pub fn is_primary(&self, handle: Handle) -> bool {
        self.devices.iter().any(|device| device.primary.handle == handle)
    }

    /// Like the real driver's, the handle of a destroyed context comes back for a later one.
    pub fn unused_context_handle(&self) -> Handle {
        (0x1000..)
            .step_by(0x10)
            .find(|handle| !self.contexts.contains_key(handle))
            .expect("endless")
    }

    pub fn create_context(&mut self, handle: Handle, device: Device, flags: u32) -> Outcome {
        self.fatal.map_or(Ok(()), Err)?;
        let context = Context {
            charge: Charge::new(device, cards().machine.context_cost)?,
            heap: None,
            call_stack: 0,
            device,
            id: new_handle(),
            flags,
            attachments: 0,
            fault: Fault::default(),
            limits: DEFAULT_LIMITS,
            peers: BTreeSet::new(),
            legacy_stream: driver::register(&mut self.streams, Stream::new(handle, 0, 0)),
            thread_streams: Vec::new(),
            chunks: Chunks::default(),
        };
        self.contexts.insert(handle, context);
        Ok(())
    }
}

/// Waits for the context's work, then ends it and all that it owns.
pub fn destroy(handle: Handle) -> Outcome {
    let pending = driver::lock()?.pending_in(handle);
    pending.wait();
    let driver = &mut *driver::lock()?;
    let fault = driver.contexts.remove(&handle).and_then(|context| context.healthy().err());
    driver.fatal = driver.fatal.or(fault);
    driver.contexts.values_mut().for_each(|context| _ = context.peers.remove(&handle));
    driver.blocks.retain(|block| {
        block.context != handle || matches!(block.kind, Kind::Ordered(_) | Kind::Mapped(_))
    });
    driver.captures.retain(|_, capture| capture.context != handle);
    driver.streams.retain(|_, stream| stream.context != handle);
    driver.events.retain(|_, event| event.context != handle);
    driver.arrays.retain(|_, array| array.context != handle);
    driver.modules.retain(|_, module| module.context != handle);
    Ok(())
}
