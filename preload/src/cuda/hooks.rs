//! Every CUDA function that we hook.

use std::ffi::{c_char, c_void};

use vramkeeper_core::backend::Handle;
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::copy::Order;
use super::copy::shapes::{self, Copy2D, Copy3D, MemsetNode};
use super::driver::cuStreamDestroy_v2 as destroy_stream;
use super::ipc::IpcHandle;
use super::ordered::{graph, pool};
use super::overhead::image::Image;
use super::overhead::{self, code, launch, lazy, limits};
use super::staging::{DOWN, EITHER, UP};
use super::{allocate, array, capture, copy, device, free, ipc, lifetime, peer, pointer, vmm};
use crate::lookup::hooks;

/// An argument that we only pass on.
type Opaque = *const c_void;

/// `cuGetProcAddress`.
fn substitute(out: Out<Address>, call: impl Call) -> Status {
    let status = call();
    if status.is_ok() && out.get() != Address(0) {
        out.set(Address::of(LIBRARY.substitute(out.get().as_ptr())));
    }
    status
}

hooks! {
    library c"libcuda.so.1", prefix c"cu", status Status,
    missing Status::NOT_INITIALIZED, failed Status::UNKNOWN;
    with call, real;

    cuGetProcAddress (name: *const c_char, out: Out<Address>, version: i32, flags: u64) => substitute(out, call);
    cuGetProcAddress_v2 (name: *const c_char, out: Out<Address>, version: i32, flags: u64, found: Opaque)
        => substitute(out, call);

    // The card and its contexts.
    cuDeviceTotalMem_v2 (out: Out<Bytes>, card: Ordinal) => device::total(out, card, call);
    cuMemGetInfo_v2 (free: Out<Bytes>, total: Out<Bytes>) => device::info(free, total, call);
    cuCtxCreate | cuCtxCreate_v2 (out: Out<Ctx>, flags: u32, card: Ordinal) => lifetime::create(out, card, call);
    cuCtxCreate_v3 (out: Out<Ctx>, affinity: Opaque, count: i32, flags: u32, card: Ordinal)
        => lifetime::create(out, card, call);
    cuCtxCreate_v4 (out: Out<Ctx>, parameters: Opaque, flags: u32, card: Ordinal) => lifetime::create(out, card, call);
    cuCtxDestroy | cuCtxDestroy_v2 (context: Ctx) => lifetime::destroy(context, call);
    cuCtxAttach (out: Out<Ctx>, flags: u32) => lifetime::attach(out, call);
    cuCtxDetach (context: Ctx) => lifetime::detach(context, call);
    cuDevicePrimaryCtxRetain (out: Out<Ctx>, card: Ordinal) => lifetime::retain(out, card, call);
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2 (card: Ordinal) => lifetime::release(card, call);
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2 (card: Ordinal) => lifetime::reset(card, call);
    cuGreenCtxCreate (out: Out<GreenCtx>, resources: Opaque, card: Ordinal, flags: u32)
        => lifetime::create_green(out, card, call);
    cuGreenCtxDestroy (green: GreenCtx) => lifetime::destroy_green(green, call);
    cuCtxSetLimit (which: u32, value: Bytes) => limits::set(which, value, call);
    cuCtxEnablePeerAccess (owner: Ctx, flags: u32) => peer::enable(owner, call);
    cuCtxDisablePeerAccess (owner: Ctx) => peer::disable(owner, call);

    // Allocations and frees.
    cuMemAlloc_v2 (out: Out<Address>, size: Bytes) => allocate::plain(out, size, call);
    cuMemAllocPitch_v2 (out: Out<Address>, pitch: Out<Bytes>, width: Bytes, height: u64, element: u32)
        => allocate::pitched((out, pitch), (width, height, element), call);
    cuMemAllocManaged (out: Out<Address>, size: Bytes, flags: u32) => allocate::managed(out, size, call);
    cuMemAllocHost_v2 (out: Out<Address>, size: Bytes) => allocate::pinned(out, size, 0, call);
    cuMemHostAlloc (out: Out<Address>, size: Bytes, flags: u32) => allocate::pinned(out, size, flags, call);
    cuMemHostRegister | cuMemHostRegister_v2 (start: Address, size: Bytes, flags: u32)
        => vmm::not_on_pool(start, || allocate::register(start, size, flags, call));
    cuMemHostUnregister (start: Address) => pointer::unregister(start, |start| real(start));
    cuMemFree_v2 (start: Address) => free::device(start, call);
    cuMemFreeHost (start: Address) => free::pinned(start, call);
    cuArrayCreate_v2 (out: Out<Array>, shape: Option<&FlatArrayShape>) => array::create_flat(out, shape, call);
    cuArray3DCreate_v2 (out: Out<Array>, shape: Option<&ArrayShape>) => array::create(out, shape, None, call);
    cuMipmappedArrayCreate (out: Out<Array>, shape: Option<&ArrayShape>, levels: u32)
        => array::create(out, shape, Some(levels), call);
    cuArrayDestroy | cuMipmappedArrayDestroy (handle: Array) => array::destroy(handle, call);

    // Questions about pointers.
    cuPointerGetAttribute (out: Out<c_void>, which: u32, address: Address)
        => pointer::attribute(out, which, address, |address| real(out, which, address));
    cuPointerGetAttributes (count: u32, which: *const u32, outs: *const Out<c_void>, address: Address)
        => pointer::attributes((count, which, outs), address, |address| real(count, which, outs, address));
    cuPointerSetAttribute (value: Option<&u32>, which: u32, address: Address)
        => pointer::set_attribute(value, which, address, call);
    cuMemGetAddressRange_v2 (start: Out<Address>, size: Out<Bytes>, address: Address)
        => pointer::range((start, size), address, |address| real(start, size, address));
    cuMemHostGetFlags (out: Out<u32>, address: Address)
        => pointer::host_flags(out, address, |address| real(out, address));
    cuMemHostGetDevicePointer_v2 (out: Opaque, address: Address, flags: u32)
        => pointer::device_pointer(address, |address| real(out, address, flags));
    cuMemGetHandleForAddressRange (out: Opaque, start: Address, size: Bytes, kind: u32, flags: u64)
        => pointer::export_range(start, size, call);

    // Legacy IPC.
    cuIpcGetMemHandle (out: Out<IpcHandle>, address: Address) => ipc::export(out, address, call);
    cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2 (out: Out<Address>, handle: IpcHandle, flags: u32)
        => ipc::open(out, handle, flags, call);
    cuIpcCloseMemHandle (address: Address) => ipc::close(address, call);

    // The program's own VMM.
    cuMemCreate (out: Out<Handle>, size: Bytes, properties: Option<&HandleProperties>, flags: u64)
        => vmm::create(out, (size, properties, flags), call);
    cuMemRelease (handle: Handle) => vmm::release(handle, call);
    cuMemMap (start: Address, size: Bytes, offset: Bytes, handle: Handle, flags: u64) => vmm::map(start, handle, call);
    cuMemUnmap (start: Address, size: Bytes) => vmm::unmap(start, size, call);
    cuMemAddressFree (start: Address, size: Bytes) => vmm::not_on_pool(start, call);
    cuMemSetAccess (start: Address, size: Bytes, access: Opaque, count: usize) => vmm::not_on_pool(start, call);
    cuMemGetAccess (out: Out<u64>, location: Opaque, address: Address) => vmm::access(out, address, call);
    cuMemRetainAllocationHandle (out: Out<Handle>, address: Address) => vmm::retain(out, address, call);
    cuMemGetAllocationPropertiesFromHandle (out: Opaque, handle: Handle) => vmm::with_handle(handle, call);
    cuMemExportToShareableHandle (out: Opaque, handle: Handle, kind: u32, flags: u64) => vmm::share(handle, call);
    cuMemMapArrayAsync | cuMemMapArrayAsync_ptsz (mappings: *const vmm::ArrayMapping, count: u32, stream: Stream)
        => vmm::map_arrays(mappings, count, call);
    cuMulticastBindMem (group: Handle, at: Bytes, handle: Handle, offset: Bytes, size: Bytes, flags: u64)
        => vmm::share(handle, call);
    cuMulticastBindAddr (group: Handle, at: Bytes, start: Address, size: Bytes, flags: u64)
        => vmm::not_on_pool(start, || { vmm::share_range(start, size); call() });

    // Stream-ordered memory.
    cuMemAllocAsync | cuMemAllocAsync_ptsz (out: Out<Address>, size: Bytes, stream: Stream)
        => pool::allocate(out, size, (None, stream.meant(PER_THREAD)), call);
    cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz
        (out: Out<Address>, size: Bytes, from: MemPool, stream: Stream)
        => pool::allocate(out, size, (Some(from), stream.meant(PER_THREAD)), call);
    cuMemFreeAsync | cuMemFreeAsync_ptsz (start: Address, stream: Stream)
        => free::in_order(start, stream.meant(PER_THREAD), call);
    cuMemPoolCreate (out: Out<MemPool>, properties: Option<&PoolProperties>)
        => pool::obtain(out, properties.map(|properties| (properties.location, properties.kind)), call);
    cuMemGetDefaultMemPool | cuMemGetMemPool (out: Out<MemPool>, location: Option<&Location>, kind: u32)
        => pool::obtain(out, location.map(|&location| (location, kind)), call);
    cuMemPoolDestroy (handle: MemPool) => pool::destroy(handle, call);
    cuMemPoolTrimTo (handle: MemPool, kept: Bytes) => pool::trim(handle, call);
    cuMemPoolGetAttribute (handle: MemPool, which: u32, out: Out<c_void>) => pool::attribute(handle, which, out, call);
    cuMemPoolSetAttribute (handle: MemPool, which: u32, value: Opaque) => pool::set_attribute(handle, which, call);

    // Streams, captures and graphs.
    cuStreamCreate (out: Out<Stream>, flags: u32)
        => overhead::admit(Bytes::ZERO, call, || destroy_stream(out.take())).into();
    cuStreamCreateWithPriority (out: Out<Stream>, flags: u32, priority: i32)
        => overhead::admit(Bytes::ZERO, call, || destroy_stream(out.take())).into();
    cuStreamDestroy | cuStreamDestroy_v2 (stream: Stream) => capture::destroy_stream(stream, call);
    cuStreamBeginCapture | cuStreamBeginCapture_ptsz (stream: Stream) => capture::begin(stream.meant(PER_THREAD), call);
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz (stream: Stream, mode: u32)
        => capture::begin(stream.meant(PER_THREAD), call);
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz
        (stream: Stream, into: Graph, after: Opaque, edges: Opaque, count: usize, mode: u32)
        => capture::begin(stream.meant(PER_THREAD), call);
    cuStreamEndCapture | cuStreamEndCapture_ptsz (stream: Stream, out: Opaque)
        => capture::end(stream.meant(PER_THREAD), call);
    cuGraphInstantiate | cuGraphInstantiate_v2 (out: Out<Exec>, from: Graph, node: Opaque, log: Opaque, size: usize)
        => graph::instantiate(out, from, call);
    cuGraphInstantiateWithFlags (out: Out<Exec>, from: Graph, flags: u64) => graph::instantiate(out, from, call);
    cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz (out: Out<Exec>, from: Graph, parameters: Opaque)
        => graph::instantiate(out, from, call);
    cuGraphUpload | cuGraphUpload_ptsz (exec: Exec, stream: Stream) => graph::upload(exec, stream.meant(PER_THREAD), call);
    cuGraphLaunch | cuGraphLaunch_ptsz (exec: Exec, stream: Stream) => graph::launch(exec, stream.meant(PER_THREAD), call);
    cuGraphExecDestroy (exec: Exec) => graph::destroy(exec, call);
    cuDeviceGraphMemTrim (card: Ordinal) => graph::trim(card, call);

    // Code and launches.
    cuModuleLoad (out: Out<Module>, path: *const c_char) => code::load_module(out, Image::File(path), call);
    cuModuleLoadData | cuModuleLoadFatBinary (out: Out<Module>, image: Address)
        => code::load_module(out, Image::Memory(image), call);
    cuModuleLoadDataEx (out: Out<Module>, image: Address, count: u32, options: Opaque, values: Opaque)
        => code::load_module(out, Image::Memory(image), call);
    cuModuleUnload (module: Module) => code::unload_module(module, call);
    cuModuleGetFunction (out: Opaque, module: Module, name: Opaque) => overhead::with_room(call);
    cuLibraryLoadData (
        out: Out<Library>, image: Address, jit: Opaque, jit_values: Opaque, jit_count: u32,
        options: *const u32, values: Opaque, count: u32,
    ) => code::load_library(out, (Image::Memory(image), code::is_preserved(options, count)), call);
    cuLibraryLoadFromFile (
        out: Out<Library>, path: *const c_char, jit: Opaque, jit_values: Opaque, jit_count: u32,
        options: Opaque, values: Opaque, count: u32,
    ) => code::load_library(out, (Image::File(path), false), call);
    cuLibraryUnload (library: Library) => code::unload_library(library, call);
    cuLibraryGetModule (out: Opaque, library: Library) => lazy::use_library(library, call);
    cuLibraryGetGlobal | cuLibraryGetManaged (out: Opaque, size: Opaque, library: Library, name: Opaque)
        => lazy::use_library(library, call);
    cuKernelGetFunction (out: Opaque, kernel: Function) => lazy::use_kernel(kernel, call);
    cuKernelSetAttribute (which: u32, value: i32, kernel: Function, card: Ordinal) => lazy::mention_on(card, kernel, call);
    cuKernelSetCacheConfig (kernel: Function, config: u32, card: Ordinal) => lazy::mention_on(card, kernel, call);
    cuKernelGetParamInfo (kernel: Function, index: usize, offset: Opaque, size: Opaque) => lazy::mention(kernel, call);
    cuOccupancyMaxActiveBlocksPerMultiprocessor (out: Opaque, kernel: Function, threads: i32, shared: usize)
        => lazy::mention(kernel, call);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        (out: Opaque, kernel: Function, threads: i32, shared: usize, flags: u32) => lazy::mention(kernel, call);
    cuOccupancyMaxPotentialBlockSize
        (grid: Opaque, block: Opaque, kernel: Function, sizer: Opaque, shared: usize, most: i32)
        => lazy::mention(kernel, call);
    cuOccupancyMaxPotentialBlockSizeWithFlags
        (grid: Opaque, block: Opaque, kernel: Function, sizer: Opaque, shared: usize, most: i32, flags: u32)
        => lazy::mention(kernel, call);
    cuOccupancyAvailableDynamicSMemPerBlock (out: Opaque, kernel: Function, blocks: i32, threads: i32)
        => lazy::mention(kernel, call);
    cuOccupancyMaxPotentialClusterSize | cuOccupancyMaxActiveClusters (out: Opaque, kernel: Function, shape: Opaque)
        => lazy::mention(kernel, call);
    cuGraphAddKernelNode_v2 (out: Opaque, to: Graph, after: Opaque, count: usize, shape: Option<&KernelNode>)
        => lazy::mention_in(shape, call);
    cuGraphKernelNodeSetParams_v2 (node: Node, shape: Option<&KernelNode>) => lazy::mention_in(shape, call);
    cuGraphExecKernelNodeSetParams_v2 (exec: Exec, node: Node, shape: Option<&KernelNode>)
        => lazy::mention_in(shape, call);
    cuGraphAddNode (out: Opaque, to: Graph, after: Opaque, count: usize, shape: *const AnyNode)
        => lazy::mention_in(AnyNode::kernel(shape).as_ref(), call);
    cuGraphAddNode_v2 (out: Opaque, to: Graph, after: Opaque, edges: Opaque, count: usize, shape: *const AnyNode)
        => lazy::mention_in(AnyNode::kernel(shape).as_ref(), call);
    cuGraphNodeSetParams (node: Node, shape: *const AnyNode) => lazy::mention_in(AnyNode::kernel(shape).as_ref(), call);
    cuGraphExecNodeSetParams (exec: Exec, node: Node, shape: *const AnyNode)
        => lazy::mention_in(AnyNode::kernel(shape).as_ref(), call);
    cuLaunchKernel | cuLaunchKernel_ptsz (
        kernel: Function, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared: u32, stream: Stream, arguments: Opaque, extra: Opaque,
    ) => launch::kernel(kernel, call);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz (
        kernel: Function, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared: u32, stream: Stream, arguments: Opaque,
    ) => launch::kernel(kernel, call);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz (shape: Opaque, kernel: Function, arguments: Opaque, extra: Opaque)
        => launch::kernel(kernel, call);

    // Copies.
    cuMemcpy | cuMemcpy_ptds (to: Address, from: Address, size: Bytes)
        => copy::hosted(to, from, size, EITHER, Order::blocking(PER_THREAD), call);
    cuMemcpyAsync | cuMemcpyAsync_ptsz (to: Address, from: Address, size: Bytes, stream: Stream)
        => copy::hosted(to, from, size, EITHER, Order::on(stream, PER_THREAD), call);
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds (to: Address, from: Address, size: Bytes)
        => copy::hosted(to, from, size, UP, Order::blocking(PER_THREAD), call);
    cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz (to: Address, from: Address, size: Bytes, stream: Stream)
        => copy::hosted(to, from, size, UP, Order::on(stream, PER_THREAD), call);
    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds (to: Address, from: Address, size: Bytes)
        => copy::hosted(to, from, size, DOWN, Order::blocking(PER_THREAD), call);
    cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz (to: Address, from: Address, size: Bytes, stream: Stream)
        => copy::hosted(to, from, size, DOWN, Order::on(stream, PER_THREAD), call);
    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds (to: Address, from: Address, size: Bytes)
        => copy::linear(to, from, size, Order::blocking(PER_THREAD), call);
    cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz (to: Address, from: Address, size: Bytes, stream: Stream)
        => copy::linear(to, from, size, Order::on(stream, PER_THREAD), call);
    cuMemcpyPeer | cuMemcpyPeer_ptds (to: Address, to_context: Ctx, from: Address, from_context: Ctx, size: Bytes)
        => copy::linear(to, from, size, Order::blocking(PER_THREAD), call);
    cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz
        (to: Address, to_context: Ctx, from: Address, from_context: Ctx, size: Bytes, stream: Stream)
        => copy::linear(to, from, size, Order::on(stream, PER_THREAD), call);
    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds (shape: Option<&Copy2D>)
        => copy::planar(shape, Order::blocking(PER_THREAD), call);
    cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz (shape: Option<&Copy2D>, stream: Stream)
        => copy::planar(shape, Order::on(stream, PER_THREAD), call);
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds (shape: Option<&Copy3D>)
        => copy::spatial(shape, Order::blocking(PER_THREAD), call);
    cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz
        (shape: Option<&Copy3D>, stream: Stream) => copy::spatial(shape, Order::on(stream, PER_THREAD), call);
    cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds | cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds
        (to: Array, at: u64, from: Address, size: u64) => copy::run(from, (size, 1), Order::blocking(PER_THREAD), call);
    cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds | cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds
        (to: Address, from: Array, at: u64, size: u64) => copy::run(to, (size, 1), Order::blocking(PER_THREAD), call);
    cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz (to: Array, at: u64, from: Address, size: u64, stream: Stream)
        => copy::run(from, (size, 1), Order::on(stream, PER_THREAD), call);
    cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz (to: Address, from: Array, at: u64, size: u64, stream: Stream)
        => copy::run(to, (size, 1), Order::on(stream, PER_THREAD), call);
    cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz (
        to: *const Address, from: *const Address, sizes: *const Bytes, count: usize,
        attributes: Opaque, firsts: Opaque, kinds: usize, failed: Opaque, stream: Stream,
    ) => copy::checked(shapes::batch([to, from], sizes, count), Order::on(stream, PER_THREAD), call);
    cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz (
        to: *const Address, from: *const Address, sizes: *const Bytes, count: usize,
        attributes: Opaque, firsts: Opaque, kinds: usize, stream: Stream,
    ) => copy::checked(shapes::batch([to, from], sizes, count), Order::on(stream, PER_THREAD), call);
    cuGraphAddMemcpyNode (out: Opaque, to: Graph, after: Opaque, count: usize, shape: Option<&Copy3D>, context: Ctx)
        => copy::spatial(shape, Order::Async(Stream::default()), call);

    // Memsets.
    cuMemsetD8_v2 | cuMemsetD8_v2_ptds (start: Address, value: u8, count: u64)
        => copy::run(start, (count, 1), Order::blocking(PER_THREAD), call);
    cuMemsetD16_v2 | cuMemsetD16_v2_ptds (start: Address, value: u16, count: u64)
        => copy::run(start, (count, 2), Order::blocking(PER_THREAD), call);
    cuMemsetD32_v2 | cuMemsetD32_v2_ptds (start: Address, value: u32, count: u64)
        => copy::run(start, (count, 4), Order::blocking(PER_THREAD), call);
    cuMemsetD8Async | cuMemsetD8Async_ptsz (start: Address, value: u8, count: u64, stream: Stream)
        => copy::run(start, (count, 1), Order::on(stream, PER_THREAD), call);
    cuMemsetD16Async | cuMemsetD16Async_ptsz (start: Address, value: u16, count: u64, stream: Stream)
        => copy::run(start, (count, 2), Order::on(stream, PER_THREAD), call);
    cuMemsetD32Async | cuMemsetD32Async_ptsz (start: Address, value: u32, count: u64, stream: Stream)
        => copy::run(start, (count, 4), Order::on(stream, PER_THREAD), call);
    cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds (start: Address, pitch: u64, value: u8, width: u64, height: u64)
        => copy::rows((start, pitch), (width, 1, height), Order::blocking(PER_THREAD), call);
    cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds (start: Address, pitch: u64, value: u16, width: u64, height: u64)
        => copy::rows((start, pitch), (width, 2, height), Order::blocking(PER_THREAD), call);
    cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds (start: Address, pitch: u64, value: u32, width: u64, height: u64)
        => copy::rows((start, pitch), (width, 4, height), Order::blocking(PER_THREAD), call);
    cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz
        (start: Address, pitch: u64, value: u8, width: u64, height: u64, stream: Stream)
        => copy::rows((start, pitch), (width, 1, height), Order::on(stream, PER_THREAD), call);
    cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz
        (start: Address, pitch: u64, value: u16, width: u64, height: u64, stream: Stream)
        => copy::rows((start, pitch), (width, 2, height), Order::on(stream, PER_THREAD), call);
    cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz
        (start: Address, pitch: u64, value: u32, width: u64, height: u64, stream: Stream)
        => copy::rows((start, pitch), (width, 4, height), Order::on(stream, PER_THREAD), call);
    cuGraphAddMemsetNode (out: Opaque, to: Graph, after: Opaque, count: usize, shape: Option<&MemsetNode>, context: Ctx)
        => copy::checked(shape.map(MemsetNode::reach), Order::Async(Stream::default()), call);
}
