//! Offers large pageable copies to the shared stager, where that keeps their order exactly.
//!
//! A copy on an immediate list may run as soon as the list is idle and its events are signalled.
//! If that is so when it is appended, running it at once is one of the schedules that the program
//! allowed. The last few bytes stay with the program's own call, so that the driver itself signals
//! the event, and orders later commands, as it would have.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::time::Duration;

use vramkeeper_core::lock::Lock;
use vramkeeper_core::staging::{self, Direction, Failed, Link, Part, Pinned, Request};
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::cards::{self, Device};
use super::driver::{self, fetch};
use super::pointers::{Sight, sight};
use super::queues::{self, Sort};

/// What is left to the program's own call.
const TAIL: Bytes = Bytes::kib(4);

/// The arguments of `zeCommandListAppendMemoryCopy`.
pub struct Copy {
    pub to: Address,
    pub from: Address,
    pub size: Bytes,
    pub signal: Handle,
    pub count: u32,
    pub waits: *const Handle,
}

/// The context and device of each list that records commands to run later. Its copies cannot be
/// staged, but are counted.
static RECORDING: Lock<Table<Handle, (Handle, Handle)>> = Lock::new(table());

pub fn recording_list_created(list: Handle, context: Handle, device: Handle) {
    RECORDING.lock().insert(list, (context, device));
}

pub fn list_ending(list: Handle) {
    RECORDING.lock().remove(&list);
}

pub fn retire(context: Handle) {
    staging::context_ending(context.0 as u64);
    RECORDING.lock().retain(|_, (of, _)| *of != context);
}

/// Says how many bytes from the start of the copy have been moved. The driver gets the rest.
///
/// # Safety
/// The arguments are valid for the driver's call.
#[inline]
pub unsafe fn copy(list: Handle, copy: Copy) -> Bytes {
    // SAFETY: the same contract as this function's.
    let staged = copy.size >= staging::SMALLEST && unsafe { stage(list, &copy) }.is_some();
    if staged { copy.size - TAIL } else { Bytes::ZERO }
}

unsafe fn stage(list: Handle, copy: &Copy) -> Option<()> {
    let immediate = queues::find(Sort::ImmediateList, list);
    let (context, device) = match &immediate {
        Some(list) => (list.context, list.device),
        None => *RECORDING.lock().get(&list)?,
    };
    let sides = (memory_type(context, copy.from)?, memory_type(context, copy.to)?);
    let (direction, host, on_device) = match sides {
        (ZE_MEMORY_TYPE_UNKNOWN, ZE_MEMORY_TYPE_DEVICE) => (Direction::Upload, copy.from, copy.to),
        (ZE_MEMORY_TYPE_DEVICE, ZE_MEMORY_TYPE_UNKNOWN) => {
            (Direction::Download, copy.to, copy.from)
        }
        _ => return None,
    };
    if host == Address(0) || !staging::pays(&Request::linear(direction, host, copy.size)) {
        return None;
    }
    let device = cards::device(device).ok()?;
    let account = device.card.account();
    let may_run_now = immediate.is_some_and(|immediate| {
        !is_capturing(device, list)
            && immediate.wait(Duration::ZERO) == ZE_RESULT_SUCCESS
            // SAFETY: the caller vouches for the array of events.
            && unsafe { are_signalled(copy.waits, copy.count) }
    });
    if !(may_run_now && is_untimed(copy.signal) && is_one_range(context, on_device, copy.size)) {
        account.staging_passed();
        return None;
    }
    let request = Request::linear(direction, host, copy.size - TAIL);
    let staged = queues::with_own_list(context, device.handle, |list| {
        let mut link = OwnList { context, list, direction, on_device };
        // SAFETY: the caller vouches for the host side.
        Ok(unsafe { staging::copy(account, &request, &mut link) })
    });
    staged.inspect_err(|_| account.staging_passed()).ok()?.then_some(())
}

fn memory_type(context: Handle, address: Address) -> Option<u32> {
    let properties = fetch(|properties: &mut ze_memory_allocation_properties_t| {
        properties.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES;
        driver::zeMemGetAllocProperties(context, address, properties, &mut Handle::default())
    });
    Some(properties.ok()?.r#type)
}

fn is_one_range(context: Handle, address: Address, length: Bytes) -> bool {
    match sight(address) {
        Sight::Block(block) => block.holds(address, length),
        Sight::Vacant => false,
        Sight::Drivers => {
            let (mut start, mut size) = (Address(0), Bytes::ZERO);
            let status = driver::zeMemGetAddressRange(context, address, &mut start, &mut size);
            status == ZE_RESULT_SUCCESS && length <= size - (address - start)
        }
    }
}

/// # Safety
/// `events` is null or has `count` elements.
unsafe fn are_signalled(events: *const Handle, count: u32) -> bool {
    (0..count as usize).all(|index| {
        // SAFETY: the caller vouches for the array.
        let event = (!events.is_null()).then(|| unsafe { events.add(index).read() });
        event.is_some_and(|event| driver::zeEventQueryStatus(event) == ZE_RESULT_SUCCESS)
    })
}

/// An event with timestamps would time only the tail. One that cannot be asked may have them.
fn is_untimed(event: Handle) -> bool {
    if event == Handle::NULL {
        return true;
    }
    let pool = fetch(|pool| driver::zeEventGetEventPool(event, pool)).unwrap_or_default();
    let (flags, timed) = match pool {
        Handle::NULL => (
            fetch(|flags| driver::zeEventGetCounterBasedFlags(event, flags)),
            ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP
                | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP,
        ),
        pool => (
            fetch(|flags| driver::zeEventPoolGetFlags(pool, flags)),
            ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP,
        ),
    };
    flags.is_ok_and(|flags| flags & timed == 0)
}

/// Whether the list may be recording a graph. A driver that cannot be asked has no graphs.
fn is_capturing(device: Device, list: Handle) -> bool {
    if device.driver == Handle::NULL {
        return true;
    }
    let (name, mut address) = (c"zeCommandListIsGraphCaptureEnabledExp", null_mut());
    // SAFETY: the name is a C string, and the address is writable.
    unsafe {
        driver::zeDriverGetExtensionFunctionAddress(device.driver, name.as_ptr(), &mut address)
    };
    if address.is_null() {
        return false;
    }
    // An extension's functions bypass the loader, and with it the loader's wrapping of handles.
    let own = fetch(|own| driver::zelLoaderTranslateHandle(ZEL_HANDLE_COMMAND_LIST, list, own));
    // SAFETY: this is the function's signature, and the list is live.
    own.map_or(true, |own| unsafe {
        let ask =
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(Handle) -> Status>(address);
        ask(own) != ZE_RESULT_QUERY_FALSE_EXP
    })
}

/// A synchronous list of ours. Each transfer has ended when `start` returns; the workers fill or
/// empty the other slots meanwhile.
struct OwnList {
    context: Handle,
    list: Handle,
    direction: Direction,
    on_device: Address,
}

impl Link for OwnList {
    fn scope(&self) -> u64 {
        self.context.0 as u64
    }

    fn pin(&mut self, size: Bytes, _node: Option<u32>) -> Result<Box<dyn Pinned>, Failed> {
        let start = fetch(|start| driver::allocate_host(self.context, size, start));
        Ok(Box::new(Ring { context: self.context, start: start.map_err(|_| Failed)? }))
    }

    fn drain(&mut self) -> Result<(), Failed> {
        check(driver::zeCommandListHostSynchronize(self.list, u64::MAX)).map_err(|_| Failed)
    }

    fn start(&mut self, _slot: usize, buffer: Address, part: Part) -> Result<(), Failed> {
        let (to, from) = match self.direction {
            Direction::Upload => (self.on_device + part.offset, buffer),
            Direction::Download => (buffer, self.on_device + part.offset),
        };
        // SAFETY: the part lies within the ring and within the program's allocation.
        let status = unsafe {
            driver::zeCommandListAppendMemoryCopy(
                self.list,
                to,
                from,
                part.width,
                Handle::NULL,
                0,
                null(),
            )
        };
        check(status).map_err(|_| Failed)
    }

    fn finished(&mut self, _slot: usize) -> Result<bool, Failed> {
        Ok(true)
    }
}

struct Ring {
    context: Handle,
    start: Address,
}

impl Pinned for Ring {
    fn address(&self) -> Address {
        self.start
    }

    fn context(&self) -> u64 {
        self.context.0 as u64
    }

    fn release(&mut self) -> Result<(), Failed> {
        check(driver::zeMemFree(self.context, self.start)).map_err(|_| Failed)
    }
}
