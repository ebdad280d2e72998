//! Every Level Zero function that we answer. The rows only convert the C ABI.

use std::ffi::c_void;

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::allocations::{Order, Wishes, allocate};
use super::queues::Sort;
use super::{cards, frees, ipc, objects, pointers, queues, sizes, staging, tables};
use crate::lookup::hooks;

/// Does something more once the driver has succeeded.
#[inline]
fn after(status: Status, then: impl FnOnce()) -> Status {
    if status == ZE_RESULT_SUCCESS {
        then();
    }
    status
}

/// The items that a listing call has written; none if it was only asked how many there are.
unsafe fn listing<T>(
    count: *mut u32,
    items: *mut T,
    call: impl FnOnce() -> Status,
    then: impl FnOnce(&mut [T]),
) -> Status {
    // SAFETY: the caller passes the program's arguments, which are null or valid.
    unsafe {
        let room = count.as_ref().filter(|_| !items.is_null()).map_or(0, |count| *count);
        after(call(), || {
            if room > 0 {
                then(std::slice::from_raw_parts_mut(items, room.min(*count) as usize));
            }
        })
    }
}

hooks! {
    library c"libze_loader.so.1", prefix c"ze", status Status,
    missing ZE_RESULT_ERROR_UNINITIALIZED, failed ZE_RESULT_ERROR_UNKNOWN;
    with call, real;

    zeGetGlobalProcAddrTable | zeGetDeviceProcAddrTable | zeGetContextProcAddrTable
        | zeGetCommandQueueProcAddrTable | zeGetCommandListProcAddrTable | zeGetImageProcAddrTable
        | zeGetMemProcAddrTable | zeGetPhysicalMemProcAddrTable | zeGetVirtualMemProcAddrTable
        | zeGetEventPoolProcAddrTable | zeGetModuleProcAddrTable
        | zesGetGlobalProcAddrTable | zesGetDeviceProcAddrTable | zesGetMemoryProcAddrTable
    (version: u32, table: *mut *const c_void) => after(call(), || {
        let name = module_path!().rsplit("::").next().unwrap_or_default();
        tables::patch(name, real as *const c_void, version, table)
    });

    // Our hooks call the loader's exports, which work only once one of these exports has run. A
    // program that starts the loader through a table gets there by way of these rows.
    zeInit | zesInit (flags: u32) => call();
    zeInitDrivers (count: *mut u32, drivers: *mut Handle, wanted: *mut c_void) => call();

    zeDeviceGet (driver: Handle, count: *mut u32, devices: *mut Handle) =>
        listing(count, devices, call, |devices| cards::listed(driver, devices));
    zeDeviceGetSubDevices (device: Handle, count: *mut u32, parts: *mut Handle) =>
        listing(count, parts, call, |parts| cards::divided(device, parts));

    zeDeviceGetProperties (device: Handle, properties: *mut ze_device_properties_t) =>
        after(call(), || sizes::correct_device(device, &mut *properties));
    zeDeviceGetMemoryProperties
    (device: Handle, count: *mut u32, modules: *mut ze_device_memory_properties_t) =>
        listing(count, modules, call, |modules| sizes::correct_modules(device, modules));
    zesDeviceEnumMemoryModules (device: Handle, count: *mut u32, modules: *mut Handle) =>
        listing(count, modules, call, |modules| sizes::modules_listed(device, modules));
    zesMemoryGetProperties (module: Handle, properties: *mut zes_mem_properties_t) =>
        after(call(), || sizes::correct_module_properties(module, &mut *properties));
    zesMemoryGetState (module: Handle, state: *mut zes_mem_state_t) =>
        after(call(), || sizes::correct_module_state(module, &mut *state));

    zeMemAllocDevice (
        context: Handle, desc: *const ze_device_mem_alloc_desc_t, size: Bytes, alignment: Bytes,
        device: Handle, out: *mut Address,
    ) => {
        let (kind, wishes) = (Kind::Device, Wishes::for_device(desc));
        allocate(Order { kind, context, device, size, alignment, wishes }, out, call)
    };
    zeMemAllocHost (
        context: Handle, desc: *const ze_host_mem_alloc_desc_t, size: Bytes, alignment: Bytes,
        out: *mut Address,
    ) => {
        let (kind, device, wishes) = (Kind::Pinned, Handle::NULL, Wishes::for_host(desc));
        allocate(Order { kind, context, device, size, alignment, wishes }, out, call)
    };
    zeMemAllocShared (
        context: Handle, desc: *const ze_device_mem_alloc_desc_t,
        host_desc: *const ze_host_mem_alloc_desc_t, size: Bytes, alignment: Bytes, device: Handle,
        out: *mut Address,
    ) => {
        let wishes = Wishes::for_device(desc).and(Wishes::for_host(host_desc));
        allocate(Order { kind: Kind::Managed, context, device, size, alignment, wishes }, out, call)
    };
    zeMemFree (context: Handle, start: Address) => frees::free(context, start, 0, call);
    zeMemFreeExt (context: Handle, desc: *const ze_memory_free_ext_desc_t, start: Address) =>
        desc.as_ref().map_or(ZE_RESULT_ERROR_INVALID_NULL_POINTER, |desc| {
            frees::free(context, start, desc.freePolicy, call)
        });
    zeContextDestroy (context: Handle) => frees::destroy_context(context, call);

    zeMemGetAllocProperties (
        context: Handle, address: Address, properties: *mut ze_memory_allocation_properties_t,
        device: *mut Handle,
    ) => pointers::describe(
        address,
        |address| real(context, address, properties, device),
        |block| (*properties).id = block.id,
    );
    zeMemGetAddressRange
    (context: Handle, address: Address, start: *mut Address, size: *mut Bytes) =>
        pointers::describe(
            address,
            |address| real(context, address, start, size),
            |block| {
                start.as_mut().into_iter().for_each(|start| *start = block.start);
                size.as_mut().into_iter().for_each(|size| *size = block.size);
            },
        );
    zeContextMakeMemoryResident (context: Handle, device: Handle, start: Address, size: Bytes) =>
        cards::with_room(|| real(context, device, pointers::if_held(start, size), size));
    zeContextEvictMemory (context: Handle, device: Handle, start: Address, size: Bytes) =>
        pointers::evict(start, size, |start| real(context, device, start, size));

    zeMemGetIpcHandle (context: Handle, address: Address, out: *mut ze_ipc_mem_handle_t) =>
        out.as_mut().map_or_else(call, |out| {
            status(ipc::export(address, out, |address, out| real(context, address, out)))
        });
    zeMemGetIpcHandleWithProperties
    (context: Handle, address: Address, wishes: *mut c_void, out: *mut ze_ipc_mem_handle_t) =>
        out.as_mut().map_or_else(call, |out| {
            status(ipc::export(address, out, |address, out| real(context, address, wishes, out)))
        });
    zeMemPutIpcHandle (context: Handle, handle: ze_ipc_mem_handle_t) =>
        ipc::put(handle, |handle| real(context, handle));
    zeMemOpenIpcHandle (
        context: Handle, device: Handle, handle: ze_ipc_mem_handle_t, flags: u32, out: *mut Address,
    ) => {
        let open = |handle| check(real(context, device, handle, flags, out)).map(|()| *out);
        status(ipc::open(context, handle, open).map(|start| *out = start))
    };
    zeMemCloseIpcHandle (context: Handle, start: Address) =>
        ipc::close(start, |start| real(context, start));

    zePhysicalMemCreate
    (context: Handle, device: Handle, desc: *mut ze_physical_mem_desc_t, out: *mut Handle) =>
        desc.as_ref().map_or_else(call, |&desc| {
            let create = || check(call()).map(|()| *out);
            status(objects::create_physical(context, device, &desc, create))
        });
    zePhysicalMemDestroy (context: Handle, memory: Handle) =>
        objects::destroy(&objects::PHYSICAL, memory, call);
    zeVirtualMemMap
    (context: Handle, start: Address, size: Bytes, memory: Handle, offset: Bytes, access: u32) =>
        pointers::unless_pooled(start, || cards::with_room(call));
    zeVirtualMemFree | zeVirtualMemUnmap (context: Handle, start: Address, size: Bytes) =>
        pointers::unless_pooled(start, call);
    zeVirtualMemSetAccessAttribute (context: Handle, start: Address, size: Bytes, access: u32) =>
        pointers::unless_pooled(start, call);

    zeImageCreate
    (context: Handle, device: Handle, desc: *const ze_image_desc_t, out: *mut Handle) =>
        desc.as_ref().map_or_else(call, |desc| {
            status(objects::create_image(context, device, desc, || check(call()).map(|()| *out)))
        });
    zeImageDestroy (image: Handle) => objects::destroy(&objects::IMAGES, image, call);

    zeEventPoolCreate (
        context: Handle, desc: *const c_void, count: u32, devices: *mut Handle, out: *mut Handle,
    ) => cards::with_room(call);
    zeModuleCreate
    (context: Handle, device: Handle, desc: *const c_void, out: *mut Handle, log: *mut Handle) =>
        cards::with_room(call);

    zeCommandQueueCreate (context: Handle, device: Handle, desc: *const c_void, out: *mut Handle) =>
        after(cards::with_room(call), || queues::created(Sort::Queue, *out, context, device));
    zeCommandQueueDestroy (queue: Handle) => queues::destroy(Sort::Queue, queue, call);
    zeCommandListCreateImmediate
    (context: Handle, device: Handle, desc: *const c_void, out: *mut Handle) =>
        after(cards::with_room(call), || {
            queues::created(Sort::ImmediateList, *out, context, device)
        });
    zeCommandListCreate (context: Handle, device: Handle, desc: *const c_void, out: *mut Handle) =>
        after(cards::with_room(call), || staging::recording_list_created(*out, context, device));
    zeCommandListDestroy (list: Handle) => {
        staging::list_ending(list);
        queues::destroy(Sort::ImmediateList, list, call)
    };

    zeCommandListAppendMemoryCopy (
        list: Handle, to: Address, from: Address, size: Bytes, signal: Handle, count: u32,
        waits: *const Handle,
    ) => {
        let done = staging::copy(list, staging::Copy { to, from, size, signal, count, waits });
        real(list, to + done, from + done, size - done, signal, count, waits)
    };
}
