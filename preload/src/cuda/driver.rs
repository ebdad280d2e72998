//! The driver functions that we call ourselves.

use std::ffi::c_void;

use vramkeeper_core::backend::Handle;
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::copy::shapes::Copy2D;
use crate::lookup::imports;

pub type Callback = extern "C" fn(Stream, Status, *mut c_void);

imports! {
    library crate::cuda::LIBRARY, status Status, missing Status::NOT_SUPPORTED;

    safe fn cuDeviceGetCount(count: &mut i32);
    safe fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: Ordinal);
    safe fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: Ordinal);
    unsafe fn cuDeviceGetName(name: *mut u8, length: i32, device: Ordinal);
    unsafe fn cuDeviceGetPCIBusId(address: *mut u8, length: i32, device: Ordinal);
    safe fn cuDeviceTotalMem_v2(total: &mut Bytes, device: Ordinal);
    safe fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: Ordinal);
    safe fn cuDeviceCanAccessPeer(can: &mut i32, device: Ordinal, peer: Ordinal);

    safe fn cuDevicePrimaryCtxRetain(context: &mut Ctx, device: Ordinal);
    safe fn cuDevicePrimaryCtxRelease_v2(device: Ordinal);
    safe fn cuDevicePrimaryCtxGetState(device: Ordinal, flags: &mut u32, active: &mut i32);
    safe fn cuCtxDestroy_v2(context: Ctx);
    safe fn cuGreenCtxDestroy(green: GreenCtx);
    safe fn cuCtxGetCurrent(context: &mut Ctx);
    safe fn cuCtxGetDevice(device: &mut Ordinal);
    safe fn cuCtxPushCurrent_v2(context: Ctx);
    safe fn cuCtxPopCurrent_v2(context: &mut Ctx);
    safe fn cuCtxSynchronize();
    safe fn cuCtxRecordEvent(context: Ctx, event: Event);
    safe fn cuCtxGetLimit(value: &mut Bytes, limit: u32);
    safe fn cuCtxSetLimit(limit: u32, value: Bytes);

    safe fn cuStreamCreate(stream: &mut Stream, flags: u32);
    safe fn cuStreamDestroy_v2(stream: Stream);
    safe fn cuStreamSynchronize(stream: Stream);
    safe fn cuStreamQuery(stream: Stream);
    safe fn cuStreamGetDevice(stream: Stream, device: &mut Ordinal);
    safe fn cuStreamGetCtx(stream: Stream, context: &mut Ctx);
    safe fn cuStreamIsCapturing(stream: Stream, status: &mut u32);
    unsafe fn cuStreamAddCallback(stream: Stream, callback: Callback, data: *mut c_void, flags: u32);
    safe fn cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    safe fn cuEventCreate(event: &mut Event, flags: u32);
    safe fn cuEventRecord(event: Event, stream: Stream);
    safe fn cuEventQuery(event: Event);
    safe fn cuEventDestroy_v2(event: Event);

    safe fn cuMemGetInfo_v2(free: &mut Bytes, total: &mut Bytes);
    safe fn cuMemAlloc_v2(block: &mut Address, size: Bytes);
    safe fn cuMemFree_v2(block: Address);
    safe fn cuMemHostAlloc(block: &mut Address, size: Bytes, flags: u32);
    safe fn cuMemFreeHost(block: Address);
    safe fn cuMemHostRegister_v2(start: Address, size: Bytes, flags: u32);
    safe fn cuMemHostUnregister(start: Address);
    safe fn cuMemGetAddressRange_v2(start: &mut Address, size: &mut Bytes, address: Address);
    unsafe fn cuPointerGetAttributes(count: u32, attributes: *const u32, places: *const *mut c_void, address: Address);
    unsafe fn cuMemcpyHtoDAsync_v2(to: Address, from: Address, size: Bytes, stream: Stream);
    unsafe fn cuMemcpyDtoHAsync_v2(to: Address, from: Address, size: Bytes, stream: Stream);
    unsafe fn cuMemcpy2DAsync_v2(copy: &Copy2D, stream: Stream);
    safe fn cuMemsetD8Async(start: Address, value: u8, size: Bytes, stream: Stream);

    safe fn cuMemGetAllocationGranularity(size: &mut Bytes, properties: &HandleProperties, option: u32);
    safe fn cuMemAddressReserve(start: &mut Address, size: Bytes, alignment: Bytes, hint: Address, flags: u64);
    safe fn cuMemAddressFree(start: Address, size: Bytes);
    safe fn cuMemCreate(handle: &mut Handle, size: Bytes, properties: &HandleProperties, flags: u64);
    safe fn cuMemRelease(handle: Handle);
    safe fn cuMemMap(start: Address, size: Bytes, offset: Bytes, handle: Handle, flags: u64);
    safe fn cuMemUnmap(start: Address, size: Bytes);
    unsafe fn cuMemSetAccess(start: Address, size: Bytes, access: *const Access, count: usize);
    safe fn cuMemExportToShareableHandle(file: &mut i32, handle: Handle, kind: u32, flags: u64);
    safe fn cuMemImportFromShareableHandle(handle: &mut Handle, file: usize, kind: u32);

    safe fn cuDeviceGetMemPool(pool: &mut MemPool, device: Ordinal);
    safe fn cuDeviceGetDefaultMemPool(pool: &mut MemPool, device: Ordinal);
    safe fn cuMemPoolGetAttribute(pool: MemPool, attribute: u32, value: &mut Bytes);
    safe fn cuMemPoolSetAttribute(pool: MemPool, attribute: u32, value: &Bytes);
    safe fn cuMemPoolTrimTo(pool: MemPool, kept: Bytes);
    safe fn cuMemFreeAsync(block: Address, stream: Stream);

    safe fn cuArray3DCreate_v2(array: &mut Array, shape: &ArrayShape);
    safe fn cuArrayDestroy(array: Array);
    safe fn cuArrayGetMemoryRequirements(needs: &mut ArrayNeeds, array: Array, device: Ordinal);
    safe fn cuMipmappedArrayCreate(array: &mut Array, shape: &ArrayShape, levels: u32);
    safe fn cuMipmappedArrayDestroy(array: Array);
    safe fn cuMipmappedArrayGetMemoryRequirements(needs: &mut ArrayNeeds, array: Array, device: Ordinal);

    safe fn cuModuleUnload(module: Module);
    unsafe fn cuLibraryLoadData(
        library: &mut Library, image: Address, jit: *const u32, jit_values: *const usize, jit_count: u32,
        options: *const u32, values: *const usize, count: u32,
    );
    safe fn cuLibraryUnload(library: Library);
    safe fn cuLibraryGetModule(module: &mut Module, library: Library);
    safe fn cuKernelGetLibrary(library: &mut Library, kernel: Function);
    safe fn cuKernelGetFunction(function: &mut Function, kernel: Function);
    safe fn cuFuncGetAttribute(value: &mut i32, attribute: u32, function: Function);

    unsafe fn cuGraphGetNodes(graph: Graph, nodes: *mut Node, count: &mut usize);
    safe fn cuGraphNodeGetType(node: Node, kind: &mut u32);
    safe fn cuGraphChildGraphNodeGetGraph(node: Node, graph: &mut Graph);
    safe fn cuGraphKernelNodeGetParams_v2(node: Node, parameters: &mut KernelNode);
    safe fn cuGraphMemAllocNodeGetParams(node: Node, parameters: &mut AllocationNode);
    safe fn cuGraphMemFreeNodeGetParams(node: Node, block: &mut Address);
    safe fn cuGraphUpload(exec: Exec, stream: Stream);
    safe fn cuGraphExecDestroy(exec: Exec);
    safe fn cuDeviceGetGraphMemAttribute(device: Ordinal, attribute: u32, value: &mut Bytes);
    safe fn cuDeviceGraphMemTrim(device: Ordinal);
}
