//! The loader's functions that we call, and its results as `core` knows them.

use std::ffi::{c_char, c_void};

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::PAGE;
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::LIBRARY;
use crate::lookup::imports;

// Handles are the program's own, or ours, and are used only while they are known to be live.
imports! {
    library LIBRARY, status Status, missing ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;

    safe fn zeDriverGetApiVersion(driver: Handle, version: &mut u32);
    unsafe fn zeDriverGetExtensionFunctionAddress(
        driver: Handle, name: *const c_char, address: *mut *mut c_void,
    );
    safe fn zelLoaderTranslateHandle(kind: u32, handle: Handle, drivers_own: &mut Handle);

    safe fn zeDeviceGetProperties(device: Handle, properties: &mut ze_device_properties_t);
    unsafe fn zeDeviceGetMemoryProperties(
        device: Handle, count: *mut u32, modules: *mut ze_device_memory_properties_t,
    );
    unsafe fn zeDeviceGetCommandQueueGroupProperties(
        device: Handle, count: *mut u32, groups: *mut ze_command_queue_group_properties_t,
    );
    safe fn zeDevicePciGetPropertiesExt(device: Handle, pci: &mut ze_pci_ext_properties_t);
    safe fn zesDeviceGetProperties(device: Handle, properties: &mut zes_device_properties_t);
    unsafe fn zesDeviceEnumMemoryModules(device: Handle, count: *mut u32, modules: *mut Handle);
    safe fn zesMemoryGetState(module: Handle, state: &mut zes_mem_state_t);

    safe fn zeMemAllocHost(
        context: Handle, desc: &ze_host_mem_alloc_desc_t, size: Bytes, alignment: Bytes,
        start: &mut Address,
    );
    safe fn zeMemFree(context: Handle, start: Address);
    safe fn zeMemGetAllocProperties(
        context: Handle, address: Address, properties: &mut ze_memory_allocation_properties_t,
        device: &mut Handle,
    );
    safe fn zeMemGetAddressRange(
        context: Handle, address: Address, start: &mut Address, size: &mut Bytes,
    );
    safe fn zeMemCloseIpcHandle(context: Handle, start: Address);
    safe fn zeMemPutIpcHandle(context: Handle, handle: ze_ipc_mem_handle_t);
    safe fn zeImageGetMemoryPropertiesExp(
        image: Handle, properties: &mut ze_image_memory_properties_exp_t,
    );
    safe fn zeImageDestroy(image: Handle);

    safe fn zeVirtualMemQueryPageSize(
        context: Handle, device: Handle, size: Bytes, page: &mut Bytes,
    );
    safe fn zeVirtualMemReserve(context: Handle, hint: Address, size: Bytes, start: &mut Address);
    safe fn zeVirtualMemFree(context: Handle, start: Address, size: Bytes);
    safe fn zePhysicalMemCreate(
        context: Handle, device: Handle, desc: &mut ze_physical_mem_desc_t, memory: &mut Handle,
    );
    safe fn zePhysicalMemDestroy(context: Handle, memory: Handle);
    safe fn zeVirtualMemMap(
        context: Handle, start: Address, size: Bytes, memory: Handle, offset: Bytes, access: u32,
    );
    safe fn zeVirtualMemUnmap(context: Handle, start: Address, size: Bytes);
    safe fn zeContextMakeMemoryResident(
        context: Handle, device: Handle, start: Address, size: Bytes,
    );

    safe fn zeCommandListCreateImmediate(
        context: Handle, device: Handle, desc: &ze_command_queue_desc_t, list: &mut Handle,
    );
    safe fn zeCommandListDestroy(list: Handle);
    safe fn zeCommandListHostSynchronize(list: Handle, timeout: u64);
    safe fn zeCommandQueueSynchronize(queue: Handle, timeout: u64);
    unsafe fn zeCommandListAppendMemoryCopy(
        list: Handle, to: Address, from: Address, size: Bytes, signal: Handle, count: u32,
        waits: *const Handle,
    );
    unsafe fn zeCommandListAppendMemoryFill(
        list: Handle, to: Address, pattern: *const u8, pattern_size: usize, size: Bytes,
        signal: Handle, count: u32, waits: *const Handle,
    );
    safe fn zeEventQueryStatus(event: Handle);
    safe fn zeEventGetEventPool(event: Handle, pool: &mut Handle);
    safe fn zeEventPoolGetFlags(pool: Handle, flags: &mut u32);
    safe fn zeEventGetCounterBasedFlags(event: Handle, flags: &mut u32);
}

/// Plain host memory for our own use, aligned to [`PAGE`].
pub fn allocate_host(context: Handle, size: Bytes, start: &mut Address) -> Status {
    let stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC;
    let desc = ze_host_mem_alloc_desc_t { stype, ..Default::default() };
    zeMemAllocHost(context, &desc, size, PAGE, start)
}

/// The value that a call writes to its last argument.
pub fn fetch<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    check(call(&mut value)).map(|()| value)
}

/// The items of a call that is made once for their number and once to fill copies of `blank`.
pub fn fetch_all<T: Clone>(
    blank: T,
    call: impl Fn(*mut u32, *mut T) -> Status,
) -> Result<Vec<T>, Status> {
    let mut count = 0;
    check(call(&raw mut count, std::ptr::null_mut()))?;
    let mut items = vec![blank; count as usize];
    check(call(&raw mut count, items.as_mut_ptr()))?;
    items.truncate(count as usize);
    Ok(items)
}

pub fn fault(status: Status) -> Fault {
    match status {
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY | ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY => {
            Fault::OutOfMemory
        }
        ZE_RESULT_ERROR_DEVICE_LOST => Fault::Fatal(status),
        _ => Fault::Other(status),
    }
}

pub fn attempt(status: Status) -> Result<(), Fault> {
    check(status).map_err(fault)
}

/// What the program is told when memory of that kind could not be had.
pub fn refusal(kind: Kind, fault: Fault) -> Status {
    match fault {
        Fault::OutOfMemory if kind == Kind::Pinned => ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY,
        Fault::OutOfMemory | Fault::Unsuited => ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
        Fault::Fatal(status) | Fault::Other(status) => status,
    }
}
