//! The program's command queues and immediate lists, which are where its work can be pending,
//! and lists of our own.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use vramkeeper_core::lock::Lock;
use vramkeeper_ze::*;

use super::driver::{self, fetch, fetch_all};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Queue,
    ImmediateList,
}

pub struct Queue {
    pub sort: Sort,
    pub handle: Handle,
    pub context: Handle,
    pub device: Handle,
    /// Read-locked while we wait on the handle, so that the program cannot destroy it under us.
    alive: RwLock<bool>,
}

static QUEUES: Lock<Vec<Arc<Queue>>> = Lock::new(Vec::new());

impl Queue {
    /// Whether all that was submitted before this call has ended, or does by `deadline`. After an
    /// error such as a lost device, nothing more will run.
    pub fn finishes_by(&self, deadline: Instant) -> bool {
        let timeout = deadline.saturating_duration_since(Instant::now());
        self.wait(timeout) != ZE_RESULT_NOT_READY
    }

    pub fn wait(&self, timeout: Duration) -> Status {
        let timeout = timeout.as_nanos() as u64;
        match (&*self.alive.read().unwrap_or_else(PoisonError::into_inner), self.sort) {
            (false, _) => ZE_RESULT_SUCCESS,
            (true, Sort::Queue) => driver::zeCommandQueueSynchronize(self.handle, timeout),
            (true, Sort::ImmediateList) => {
                driver::zeCommandListHostSynchronize(self.handle, timeout)
            }
        }
    }
}

pub fn created(sort: Sort, handle: Handle, context: Handle, device: Handle) {
    let queue = Queue { sort, handle, context, device, alive: RwLock::new(true) };
    QUEUES.lock().push(Arc::new(queue));
}

pub fn find(sort: Sort, handle: Handle) -> Option<Arc<Queue>> {
    // The newest first: the driver may give out a handle again before its old entry has gone.
    QUEUES.lock().iter().rfind(|queue| queue.sort == sort && queue.handle == handle).cloned()
}

pub fn destroy(sort: Sort, handle: Handle, call: impl FnOnce() -> Status) -> Status {
    let Some(queue) = find(sort, handle) else { return call() };
    let mut alive = queue.alive.write().unwrap_or_else(PoisonError::into_inner);
    let status = call();
    if status == ZE_RESULT_SUCCESS {
        *alive = false;
        QUEUES.lock().retain(|other| !Arc::ptr_eq(other, &queue));
    }
    status
}

/// The context's queues that still have work at `deadline`.
pub fn busy_at(context: Handle, deadline: Instant) -> Vec<Arc<Queue>> {
    let mut queues = QUEUES.lock().clone();
    queues.retain(|queue| queue.context == context && !queue.finishes_by(deadline));
    queues
}

/// Our synchronous immediate lists that are not in use, each with its context and device.
static SPARE: Lock<Vec<(Handle, Handle, Handle)>> = Lock::new(Vec::new());

/// Lends a list on which each command has ended when the call that appends it returns.
pub fn with_own_list<T>(
    context: Handle,
    device: Handle,
    work: impl FnOnce(Handle) -> Result<T, Status>,
) -> Result<T, Status> {
    let spare = SPARE.lock().extract_if(.., |(of, on, _)| (*of, *on) == (context, device)).next();
    let list = match spare {
        Some((.., list)) => list,
        None => new_list(context, device)?,
    };
    let outcome = work(list);
    SPARE.lock().push((context, device, list));
    outcome
}

/// An immediate list on a copy engine if the device has one, where it queues behind no kernel.
fn new_list(context: Handle, device: Handle) -> Result<Handle, Status> {
    let stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
    let groups = fetch_all(
        ze_command_queue_group_properties_t { stype, ..Default::default() },
        // SAFETY: `fetch_all` passes room for `count` items.
        |count, all| unsafe { driver::zeDeviceGetCommandQueueGroupProperties(device, count, all) },
    )?;
    let copies_only = |group: &ze_command_queue_group_properties_t| {
        group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY != 0
            && group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE == 0
    };
    let ordinal = groups.iter().position(copies_only).unwrap_or(0) as u32;
    let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    let desc = ze_command_queue_desc_t { stype, ordinal, mode, ..Default::default() };
    fetch(|list| driver::zeCommandListCreateImmediate(context, device, &desc, list))
}

/// The context is about to be destroyed.
pub fn retire(context: Handle) {
    let ours: Vec<_> = SPARE.lock().extract_if(.., |(of, ..)| *of == context).collect();
    ours.into_iter().for_each(|(.., list)| _ = driver::zeCommandListDestroy(list));
    let left: Vec<_> = QUEUES.lock().extract_if(.., |queue| queue.context == context).collect();
    for queue in left {
        *queue.alive.write().unwrap_or_else(PoisonError::into_inner) = false;
    }
}
