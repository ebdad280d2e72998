// Routes through the driver's pools and through graphs.
#pragma once

#include <cuda.h>

#include "route.h"

// What cuda.h substitutes in a program built for per-thread default streams.
extern "C" {
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *, size_t, CUstream);
CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *, size_t, CUmemoryPool, CUstream);
}

inline void free_in_order_later(CUdeviceptr block) {
    MUST(cuCtxSynchronize());
    later([=] {
        MUST(cuMemFreeAsync(block, nullptr));
        MUST(cuStreamSynchronize(nullptr));
    });
}

// A pool that never gives memory back by itself.
inline CUmemoryPool greedy_pool() {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemoryPool pool;
    cuuint64_t threshold = ~0ull;
    MUST(cuMemPoolCreate(&pool, &properties));
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    return pool;
}

template <auto allocate> Step default_pool(int) {
    CUdeviceptr block;
    TRY(BLOCK, allocate(&block, BLOCK, nullptr));
    free_in_order_later(block);
    return {0, BLOCK};
}

template <auto allocate> Step own_pool(int) {
    static CUmemoryPool pool = greedy_pool();
    CUdeviceptr block;
    TRY(BLOCK, allocate(&block, BLOCK, pool, nullptr));
    free_in_order_later(block);
    return {0, BLOCK};
}

// A pool reserves 32 MiB for its first bytes.
inline Step many_pools(int) {
    CUmemoryPool pool = greedy_pool();
    later([=] { MUST(cuMemPoolDestroy(pool)); });
    CUdeviceptr block;
    TRY(32 * MiB, cuMemAllocFromPoolAsync(&block, 256, pool, nullptr));
    free_in_order_later(block);
    return {0, 32 * MiB};
}

inline CUstream side_stream() {
    static CUstream stream;
    if (!stream) MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

inline Step launch_graph(CUgraph graph, size_t bytes) {
    later([=] { MUST(cuGraphDestroy(graph)); });
    CUgraphExec executable;
    TRY(bytes, cuGraphInstantiate(&executable, graph, 0));
    later([=] { MUST(cuGraphExecDestroy(executable)); });
    TRY(bytes, cuGraphLaunch(executable, side_stream()));
    MUST(cuStreamSynchronize(side_stream()));
    return {0, bytes};
}

inline Step graph_node(int) {
    CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
    allocation.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    allocation.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    allocation.bytesize = 2 * BLOCK;
    CUgraph graph;
    CUgraphNode node;
    MUST(cuGraphCreate(&graph, 0));
    TRY(2 * BLOCK, cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));
    Step step = launch_graph(graph, 2 * BLOCK);
    if (!step.code) free_in_order_later(allocation.dptr);
    return step;
}

inline Step capture_and_launch(size_t bytes, bool graph_frees_it) {
    CUdeviceptr block;
    CUgraph graph;
    MUST(cuStreamBeginCapture(side_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult allocated = cuMemAllocAsync(&block, bytes, side_stream());
    if (!allocated && graph_frees_it) MUST(cuMemFreeAsync(block, side_stream()));
    MUST(cuStreamEndCapture(side_stream(), &graph));
    TRY(bytes, allocated);
    Step step = launch_graph(graph, bytes);
    if (!step.code && !graph_frees_it) free_in_order_later(block);
    return step;
}

inline Step graph_captured(int) { return capture_and_launch(2 * BLOCK, false); }

// Each graph frees what it took, and the driver keeps that memory for the next, larger one.
inline Step graph_scratch(int index) {
    return {capture_and_launch((index + 1) * 4 * BLOCK, true).code, 4 * BLOCK};
}
