// The hooked calls that `calls.cpp` times. Each case undoes what it does, so the two ways never meet.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "both_ways.h"

#define PTX_HEAD ".version 7.0\n.target sm_52\n.address_size 64\n"
constexpr char PTX[] = PTX_HEAD ".visible .entry nothing() { ret; }";
constexpr char LIBRARY_PTX[] = PTX_HEAD ".visible .global .u32 plain;\n"
                                        ".visible .global .attribute(.managed) .u32 managed;\n"
                                        ".visible .entry takes_one(.param .u32 one) { ret; }";

// What the cases of one way work on.
struct Fixture {
    CUcontext context;
    // `mapped` is backed by `handle`, and `addresses` by nothing.
    CUdeviceptr device, other, addresses, mapped;
    CUmemGenericAllocationHandle handle;
    void *pinned, *pageable = std::aligned_alloc(4 * KiB, MiB);
    CUstream stream;
    CUevent event;
    std::string ptx_file;
    CUmodule module;
    CUfunction function;
    CUlibrary library;
    CUkernel library_kernel;
    CUarray array;
    // `graph` has one kernel, `mixed` a copy and a memset, and `scratch` gains and loses nodes.
    CUgraph graph, mixed, scratch;
    CUgraphNode node, copy_node, memset_node;
    CUgraphExec exec, mixed_exec;
    CUmemoryPool pool;
    CUdevResourceDesc part_of_card;

    CUmemLocation card{CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = card};
    CUmemAccessDesc access{card, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA_ARRAY_DESCRIPTOR shape{256, 256, CU_AD_FORMAT_FLOAT, 1};
    CUDA_ARRAY3D_DESCRIPTOR volume{64, 64, 16, CU_AD_FORMAT_FLOAT, 1};
    CUDA_KERNEL_NODE_PARAMS kernel{nullptr, 1, 1, 1, 1, 1, 1};
    CUgraphNodeParams any_node{.type = CU_GRAPH_NODE_TYPE_KERNEL};
    CUlaunchAttribute cluster_of_one{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value = {.clusterDim = {1, 1, 1}}};
    CUlaunchConfig cluster{1, 1, 1, 1, 1, 1, 0, nullptr, &cluster_of_one, 1};
    CUDA_MEMSET_NODE_PARAMS fill{0, 512, 1, 4, 64, 1};
    CUDA_MEMCPY2D rows;
    CUDA_MEMCPY3D box, line;
    CUDA_MEMCPY3D_PEER peer_box;

    // Places for answers, which any case may overwrite.
    int integer;
    unsigned flags;
    size_t size;
    CUdeviceptr address;

    Fixture() {
        CALL(cuCtxGetCurrent, &context);
        CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
        CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
        make_memory();
        load_code();
        make_graphs();
        CUdevResource whole, part;
        unsigned parts = 1;
        CALL(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
        CALL(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 8);
        CALL(cuDevResourceGenerateDesc, &part_of_card, &part, 1);
    }

  private:
    // Describes a copy of four rows from `device` to `other`.
    template <class Copy> Copy four_rows() const {
        return {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = device, .srcPitch = 512,
                .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = other, .dstPitch = 512, .WidthInBytes = 256, .Height = 4};
    }

    void make_memory() {
        std::memset(pageable, 1, MiB);
        CALL(cuMemAlloc, &device, 4 * MiB);
        other = device + MiB;
        CALL(cuMemAllocHost, &pinned, MiB);
        CALL(cuArrayCreate, &array, &shape);
        CALL(cuDeviceGetDefaultMemPool, &pool, 0);

        CUmemAllocationProp shareable = properties;
        shareable.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        CALL(cuMemAddressReserve, &addresses, 2 * MiB, 0, 0, 0);
        CALL(cuMemAddressReserve, &mapped, 2 * MiB, 0, 0, 0);
        CALL(cuMemCreate, &handle, 2 * MiB, &shareable, 0);
        CALL(cuMemMap, mapped, 2 * MiB, 0, handle, 0);
        CALL(cuMemSetAccess, mapped, 2 * MiB, &access, 1);

        fill.dst = device;
        rows = four_rows<CUDA_MEMCPY2D>();
        box = four_rows<CUDA_MEMCPY3D>();
        peer_box = four_rows<CUDA_MEMCPY3D_PEER>();
        box.Depth = peer_box.Depth = 1;
        peer_box.srcContext = peer_box.dstContext = context;
        line = box;
        line.Height = 1;
    }

    void load_code() {
        ptx_file = "/proc/self/fd/" + std::to_string(memfd_create("ptx", 0));
        require(bool(std::ofstream(ptx_file) << PTX), "the PTX file is written");
        CALL(cuModuleLoadData, &module, PTX);
        CALL(cuModuleGetFunction, &function, module, "nothing");
        CALL(cuLibraryLoadData, &library, LIBRARY_PTX, nullptr, nullptr, 0, nullptr, nullptr, 0);
        CALL(cuLibraryGetKernel, &library_kernel, library, "takes_one");
        kernel.func = function;
        any_node.kernel = {function, 1, 1, 1, 1, 1, 1};
    }

    void make_graphs() {
        for (CUgraph *each : {&graph, &mixed, &scratch}) CALL(cuGraphCreate, each, 0);
        CALL(cuGraphAddKernelNode, &node, graph, nullptr, 0, &kernel);
        CALL(cuGraphInstantiate, &exec, graph, 0);
        CALL(cuGraphAddMemcpyNode, &copy_node, mixed, nullptr, 0, &line, context);
        CALL(cuGraphAddMemsetNode, &memset_node, mixed, nullptr, 0, &fill, context);
        CALL(cuGraphInstantiate, &mixed_exec, mixed, 0);
    }
};

struct Case {
    const char *name;
    void (*work)(Fixture &);
};

// A case of one call, and one of several statements.
#define ONE(name, ...) {#name, []([[maybe_unused]] Fixture &f) { CALL(name, __VA_ARGS__); }}
#define CASE(name, ...) {name, []([[maybe_unused]] Fixture &f) { __VA_ARGS__; }}

// clang-format off
const Case CASES[] = {
    // Taking and returning memory.
    CASE("cuMemAlloc+cuMemFree", CALL(cuMemAlloc, &f.address, 256); CALL(cuMemFree, f.address)),
    CASE("cuMemAllocPitch+cuMemFree", CALL(cuMemAllocPitch, &f.address, &f.size, 1000, 100, 4); CALL(cuMemFree, f.address)),
    CASE("cuMemAllocManaged+cuMemFree", CALL(cuMemAllocManaged, &f.address, 2 * MiB, CU_MEM_ATTACH_GLOBAL); CALL(cuMemFree, f.address)),
    CASE("cuMemAllocHost+cuMemFreeHost", void *at; CALL(cuMemAllocHost, &at, 256); CALL(cuMemFreeHost, at)),
    CASE("cuMemHostAlloc+cuMemFreeHost", void *at; CALL(cuMemHostAlloc, &at, 256, 0); CALL(cuMemFreeHost, at)),
    CASE("cuMemHostRegister+Unregister", CALL(cuMemHostRegister, f.pageable, MiB, 0); CALL(cuMemHostUnregister, f.pageable)),
    CASE("cuArrayCreate+Destroy", CUarray array; CALL(cuArrayCreate, &array, &f.shape); CALL(cuArrayDestroy, array)),
    CASE("cuArray3DCreate+Destroy", CUarray array; CALL(cuArray3DCreate, &array, &f.volume); CALL(cuArrayDestroy, array)),
    CASE("cuMipmappedArrayCreate+Destroy",
         CUmipmappedArray array; CALL(cuMipmappedArrayCreate, &array, &f.volume, 3); CALL(cuMipmappedArrayDestroy, array)),

    // Virtual memory.
    CASE("cuMemCreate+cuMemRelease",
         CUmemGenericAllocationHandle handle; CALL(cuMemCreate, &handle, 2 * MiB, &f.properties, 0); CALL(cuMemRelease, handle)),
    CASE("cuMemCreate+Map+SetAccess+Unmap+Release",
         CUmemGenericAllocationHandle handle;
         CALL(cuMemCreate, &handle, 2 * MiB, &f.properties, 0); CALL(cuMemMap, f.addresses, 2 * MiB, 0, handle, 0);
         CALL(cuMemSetAccess, f.addresses, 2 * MiB, &f.access, 1); CALL(cuMemUnmap, f.addresses, 2 * MiB); CALL(cuMemRelease, handle)),
    CASE("cuMemAddressReserve+Free", CALL(cuMemAddressReserve, &f.address, 2 * MiB, 0, 0, 0); CALL(cuMemAddressFree, f.address, 2 * MiB)),
    CASE("cuMemRetainAllocationHandle+Release",
         CUmemGenericAllocationHandle handle; CALL(cuMemRetainAllocationHandle, &handle, (void *)f.mapped); CALL(cuMemRelease, handle)),
    CASE("cuMemExportToShareableHandle+Import+Release",
         const auto type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR; CUmemGenericAllocationHandle handle;
         CALL(cuMemExportToShareableHandle, &f.integer, f.handle, type, 0);
         CALL(cuMemImportFromShareableHandle, &handle, (void *)intptr_t(f.integer), type); CALL(cuMemRelease, handle); close(f.integer)),
    CASE("cuMemGetAccess", unsigned long long access; CALL(cuMemGetAccess, &access, &f.card, f.mapped)),
    CASE("cuMemGetAllocationPropertiesFromHandle", CUmemAllocationProp found; CALL(cuMemGetAllocationPropertiesFromHandle, &found, f.handle)),

    // Stream-ordered pools.
    CASE("cuMemAllocAsync+cuMemFreeAsync", CALL(cuMemAllocAsync, &f.address, MiB, f.stream); CALL(cuMemFreeAsync, f.address, f.stream)),
    CASE("cuMemAllocFromPoolAsync+cuMemFreeAsync",
         CALL(cuMemAllocFromPoolAsync, &f.address, MiB, f.pool, f.stream); CALL(cuMemFreeAsync, f.address, f.stream)),
    CASE("cuMemPoolCreate+Destroy",
         const CUmemPoolProps kind{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = f.card};
         CUmemoryPool pool; CALL(cuMemPoolCreate, &pool, &kind); CALL(cuMemPoolDestroy, pool)),
    ONE(cuMemPoolGetAttribute, f.pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &f.size),
    CASE("cuMemPoolSetAttribute", int on = 1; CALL(cuMemPoolSetAttribute, f.pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, &on)),
    ONE(cuMemPoolSetAccess, f.pool, &f.access, 1),
    ONE(cuMemPoolTrimTo, f.pool, 0),
    ONE(cuMemGetDefaultMemPool, &f.pool, &f.card, CU_MEM_ALLOCATION_TYPE_PINNED),
    ONE(cuMemGetMemPool, &f.pool, &f.card, CU_MEM_ALLOCATION_TYPE_PINNED),

    // Questions about memory.
    ONE(cuMemGetInfo, &f.size, &f.size),
    ONE(cuDeviceTotalMem, &f.size, 0),
    ONE(cuMemGetAddressRange, &f.address, &f.size, f.device),
    ONE(cuPointerGetAttribute, &f.flags, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, f.device),
    CASE("cuPointerGetAttributes",
         CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
         uint64_t answers[3]; void *places[] = {answers, answers + 1, answers + 2}; CALL(cuPointerGetAttributes, 3, asked, places, f.device)),
    CASE("cuPointerSetAttribute", const int off = 0; CALL(cuPointerSetAttribute, &off, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, f.device)),
    ONE(cuMemHostGetDevicePointer, &f.address, f.pinned, 0),
    ONE(cuMemHostGetFlags, &f.flags, f.pinned),
    CASE("cuIpcGetMemHandle", CUipcMemHandle handle; CALL(cuIpcGetMemHandle, &handle, f.device)),

    // Copies.
    ONE(cuMemcpy, f.other, f.device, 256),
    ONE(cuMemcpyAsync, f.other, f.device, 256, f.stream),
    ONE(cuMemcpyHtoD, f.device, f.pageable, 256),
    ONE(cuMemcpyHtoDAsync, f.device, f.pinned, 256, f.stream),
    ONE(cuMemcpyDtoH, f.pageable, f.device, 256),
    ONE(cuMemcpyDtoHAsync, f.pinned, f.device, 256, f.stream),
    ONE(cuMemcpyDtoD, f.other, f.device, 256),
    ONE(cuMemcpyDtoDAsync, f.other, f.device, 256, f.stream),
    ONE(cuMemcpyPeer, f.other, f.context, f.device, f.context, 256),
    ONE(cuMemcpyPeerAsync, f.other, f.context, f.device, f.context, 256, f.stream),
    ONE(cuMemcpyDtoA, f.array, 0, f.device, 256),
    ONE(cuMemcpyAtoD, f.device, f.array, 0, 256),
    ONE(cuMemcpyHtoA, f.array, 0, f.pageable, 256),
    ONE(cuMemcpyHtoAAsync, f.array, 0, f.pinned, 256, f.stream),
    ONE(cuMemcpyAtoH, f.pageable, f.array, 0, 256),
    ONE(cuMemcpyAtoHAsync, f.pinned, f.array, 0, 256, f.stream),
    ONE(cuMemcpy2D, &f.rows),
    ONE(cuMemcpy2DUnaligned, &f.rows),
    ONE(cuMemcpy2DAsync, &f.rows, f.stream),
    ONE(cuMemcpy3D, &f.box),
    ONE(cuMemcpy3DAsync, &f.box, f.stream),
    ONE(cuMemcpy3DPeer, &f.peer_box),
    ONE(cuMemcpy3DPeerAsync, &f.peer_box, f.stream),
    CASE("cuMemcpyBatchAsync",
         CUmemcpyAttributes order{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}; size_t size = 256, first = 0;
         CALL(cuMemcpyBatchAsync, &f.other, &f.device, &size, 1, &order, &first, 1, f.stream)),
    CASE("cuMemcpy3DBatchAsync",
         const auto type = CU_MEMCPY_OPERAND_TYPE_POINTER;
         CUDA_MEMCPY3D_BATCH_OP copy{{type, {.ptr = {f.device}}}, {type, {.ptr = {f.other}}}, {256, 4, 1}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
         CALL(cuMemcpy3DBatchAsync, 1, &copy, 0, f.stream)),

    // Memsets.
    ONE(cuMemsetD8, f.device, 1, 64),
    ONE(cuMemsetD16, f.device, 1, 64),
    ONE(cuMemsetD32, f.device, 1, 64),
    ONE(cuMemsetD8Async, f.device, 1, 64, f.stream),
    ONE(cuMemsetD16Async, f.device, 1, 64, f.stream),
    ONE(cuMemsetD32Async, f.device, 1, 64, f.stream),
    ONE(cuMemsetD2D8, f.device, 512, 1, 64, 4),
    ONE(cuMemsetD2D16, f.device, 512, 1, 64, 4),
    ONE(cuMemsetD2D32, f.device, 512, 1, 64, 4),
    ONE(cuMemsetD2D8Async, f.device, 512, 1, 64, 4, f.stream),
    ONE(cuMemsetD2D16Async, f.device, 512, 1, 64, 4, f.stream),
    ONE(cuMemsetD2D32Async, f.device, 512, 1, 64, 4, f.stream),

    // Kernels.
    ONE(cuLaunchKernel, f.function, 1, 1, 1, 1, 1, 1, 0, f.stream, nullptr, nullptr),
    CASE("cuLaunchKernelEx",
         const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, f.stream}; CALL(cuLaunchKernelEx, &config, f.function, nullptr, nullptr)),
    ONE(cuLaunchCooperativeKernel, f.function, 1, 1, 1, 1, 1, 1, 0, f.stream, nullptr),
    ONE(cuFuncGetAttribute, &f.integer, CU_FUNC_ATTRIBUTE_NUM_REGS, f.function),
    CASE("cuKernelGetFunction", CUfunction found; CALL(cuKernelGetFunction, &found, f.library_kernel)),
    ONE(cuKernelGetParamInfo, f.library_kernel, 0, &f.size, &f.size),
    ONE(cuKernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1024, f.library_kernel, 0),
    ONE(cuKernelSetCacheConfig, f.library_kernel, CU_FUNC_CACHE_PREFER_NONE, 0),
    ONE(cuOccupancyMaxActiveBlocksPerMultiprocessor, &f.integer, f.function, 128, 0),
    ONE(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &f.integer, f.function, 128, 0, 0),
    ONE(cuOccupancyMaxPotentialBlockSize, &f.integer, &f.integer, f.function, nullptr, 0, 0),
    ONE(cuOccupancyMaxPotentialBlockSizeWithFlags, &f.integer, &f.integer, f.function, nullptr, 0, 0, 0),
    ONE(cuOccupancyAvailableDynamicSMemPerBlock, &f.size, f.function, 1, 128),
    ONE(cuOccupancyMaxActiveClusters, &f.integer, f.function, &f.cluster),
    ONE(cuOccupancyMaxPotentialClusterSize, &f.integer, f.function, &f.cluster),

    // Modules and libraries.
    CASE("cuModuleGetFunction", CUfunction found; CALL(cuModuleGetFunction, &found, f.module, "nothing")),
    CASE("cuModuleLoad+Unload", CUmodule module; CALL(cuModuleLoad, &module, f.ptx_file.c_str()); CALL(cuModuleUnload, module)),
    CASE("cuModuleLoadData+Unload", CUmodule module; CALL(cuModuleLoadData, &module, PTX); CALL(cuModuleUnload, module)),
    CASE("cuModuleLoadDataEx+Unload", CUmodule module; CALL(cuModuleLoadDataEx, &module, PTX, 0, nullptr, nullptr); CALL(cuModuleUnload, module)),
    CASE("cuModuleLoadFatBinary+Unload", CUmodule module; CALL(cuModuleLoadFatBinary, &module, PTX); CALL(cuModuleUnload, module)),
    CASE("cuLibraryLoadData+Unload",
         CUlibrary library; CALL(cuLibraryLoadData, &library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0); CALL(cuLibraryUnload, library)),
    CASE("cuLibraryLoadFromFile+Unload",
         CUlibrary library; CALL(cuLibraryLoadFromFile, &library, f.ptx_file.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
         CALL(cuLibraryUnload, library)),
    ONE(cuLibraryGetKernel, &f.library_kernel, f.library, "takes_one"),
    ONE(cuLibraryEnumerateKernels, &f.library_kernel, 1, f.library),
    ONE(cuLibraryGetGlobal, &f.address, &f.size, f.library, "plain"),
    ONE(cuLibraryGetManaged, &f.address, &f.size, f.library, "managed"),
    CASE("cuLibraryGetModule", CUmodule module; CALL(cuLibraryGetModule, &module, f.library)),
    CASE("cuGetProcAddress", void *found; CALL(cuGetProcAddress, "cuMemAlloc", &found, CUDA_VERSION, 0, nullptr)),

    // Streams and events.
    CASE("cuStreamCreate+Destroy", CUstream stream; CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING); CALL(cuStreamDestroy, stream)),
    CASE("cuStreamCreateWithPriority+Destroy",
         CUstream stream; CALL(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, -1); CALL(cuStreamDestroy, stream)),
    ONE(cuStreamSynchronize, f.stream),
    ONE(cuStreamWaitEvent, f.stream, f.event, 0),
    ONE(cuEventRecord, f.event, f.stream),

    // Graphs.
    CASE("cuStreamBeginCapture+EndCapture",
         CUgraph graph; CALL(cuStreamBeginCapture, f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
         CALL(cuStreamEndCapture, f.stream, &graph); CALL(cuGraphDestroy, graph)),
    CASE("cuStreamBeginCaptureToGraph+EndCapture",
         CALL(cuStreamBeginCaptureToGraph, f.stream, f.scratch, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL);
         CALL(cuStreamEndCapture, f.stream, &f.scratch)),
    CASE("cuGraphAddNode+DestroyNode",
         CUgraphNode node; CALL(cuGraphAddNode, &node, f.scratch, nullptr, nullptr, 0, &f.any_node); CALL(cuGraphDestroyNode, node)),
    CASE("cuGraphAddKernelNode+DestroyNode",
         CUgraphNode node; CALL(cuGraphAddKernelNode, &node, f.scratch, nullptr, 0, &f.kernel); CALL(cuGraphDestroyNode, node)),
    CASE("cuGraphAddMemcpyNode+DestroyNode",
         CUgraphNode node; CALL(cuGraphAddMemcpyNode, &node, f.scratch, nullptr, 0, &f.line, f.context); CALL(cuGraphDestroyNode, node)),
    CASE("cuGraphAddMemsetNode+DestroyNode",
         CUgraphNode node; CALL(cuGraphAddMemsetNode, &node, f.scratch, nullptr, 0, &f.fill, f.context); CALL(cuGraphDestroyNode, node)),
    ONE(cuGraphNodeSetParams, f.node, &f.any_node),
    ONE(cuGraphKernelNodeSetParams, f.node, &f.kernel),
    ONE(cuGraphMemcpyNodeSetParams, f.copy_node, &f.line),
    ONE(cuGraphMemsetNodeSetParams, f.memset_node, &f.fill),
    ONE(cuGraphExecNodeSetParams, f.exec, f.node, &f.any_node),
    ONE(cuGraphExecKernelNodeSetParams, f.exec, f.node, &f.kernel),
    ONE(cuGraphExecMemcpyNodeSetParams, f.mixed_exec, f.copy_node, &f.line, f.context),
    ONE(cuGraphExecMemsetNodeSetParams, f.mixed_exec, f.memset_node, &f.fill, f.context),
    CASE("cuGraphInstantiate+ExecDestroy", CUgraphExec exec; CALL(cuGraphInstantiate, &exec, f.graph, 0); CALL(cuGraphExecDestroy, exec)),
    CASE("cuGraphInstantiateWithParams+ExecDestroy",
         CUgraphExec exec; CUDA_GRAPH_INSTANTIATE_PARAMS how{};
         CALL(cuGraphInstantiateWithParams, &exec, f.graph, &how); CALL(cuGraphExecDestroy, exec)),
    ONE(cuGraphUpload, f.exec, f.stream),
    ONE(cuGraphLaunch, f.exec, f.stream),
    ONE(cuDeviceGraphMemTrim, 0),

    // Contexts.
    CASE("cuCtxSynchronize", CALL(cuCtxSynchronize)),
    ONE(cuCtxGetLimit, &f.size, CU_LIMIT_STACK_SIZE),
    ONE(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 1024),
    CASE("cuDevicePrimaryCtxRetain+Release", CALL(cuDevicePrimaryCtxRetain, &f.context, 0); CALL(cuDevicePrimaryCtxRelease, 0)),
    CASE("cuGreenCtxCreate+StreamCreate+Destroy",
         CUgreenCtx green; CUstream stream;
         CALL(cuGreenCtxCreate, &green, f.part_of_card, 0, CU_GREEN_CTX_DEFAULT_STREAM);
         CALL(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
         CALL(cuStreamDestroy, stream); CALL(cuGreenCtxDestroy, green)),
};
// clang-format on
