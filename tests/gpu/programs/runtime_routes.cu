// Takes GPU memory through the runtime API by the route named in its argument. These are the
// routes on which the runtime acts differently from a program that calls the driver itself.

#include "runtime_blocks.h"

// In runtime_globals.cu: a module is loaded whole, so no other route's kernel may be in that one.
cudaError_t launch_with_globals();
cudaError_t query_with_globals();
cudaError_t copy_to_globals();

static Step plain(int) { return take_plain(32 * MiB); }

static Step finish(cudaError_t launched, size_t bytes) {
    TRY(bytes, launched);
    MUST(cudaDeviceSynchronize());
    return {0, bytes};
}

static Step globals(int index) {
    if (index > 0) return plain(index);
    // The query loads them, and the launch must not ask for their room again.
    MUST(query_with_globals());
    return finish(launch_with_globals(), GiB);
}

template <cudaError_t (*use)()> static Step globals_too_big(int index) {
    if (index == 1) return finish(use(), GiB);
    return take_plain(GiB);
}

static size_t resident_threads() {
    int processors, threads;
    MUST(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    MUST(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
    return size_t(processors) * threads;
}

static void restore_later(cudaLimit limit) {
    size_t value;
    MUST(cudaDeviceGetLimit(&value, limit));
    later([=] { MUST(cudaDeviceSetLimit(limit, value)); });
}

__device__ int sink;

template <size_t bytes> __global__ void use_frame(int index) {
    volatile int frame[bytes / 4];
    frame[index] = index;
    sink = frame[2 * index];
}

static Step local_arrays(int index) {
    void (*const kernels[])(int) = {use_frame<3 * KiB>, use_frame<5 * KiB>,  use_frame<7 * KiB>,
                                    use_frame<9 * KiB>, use_frame<11 * KiB>, use_frame<13 * KiB>};
    if (index == 0) restore_later(cudaLimitStackSize);
    if (index >= 6) return plain(index);
    kernels[index]<<<1, 1>>>(0);
    return finish(cudaGetLastError(), resident_threads() * 2 * KiB);
}

static Step stack_limit(int index) {
    if (index == 0) restore_later(cudaLimitStackSize);
    const size_t bytes = resident_threads() * KiB;
    TRY(bytes, cudaDeviceSetLimit(cudaLimitStackSize, (index + 2) * KiB));
    use_frame<16><<<1, 1>>>(0);
    return finish(cudaGetLastError(), bytes);
}

__global__ void use_heap() { sink = malloc(64) != nullptr; }

static Step take_heap(size_t bytes) {
    TRY(bytes, cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes));
    use_heap<<<1, 1>>>();
    return finish(cudaGetLastError(), bytes);
}

static Step heap(int index) { return index == 0 ? take_heap(768 * MiB) : plain(index); }

static Step heap_too_big(int index) {
    if (index == 0) return take_plain(GiB);
    restore_later(cudaLimitMallocHeapSize);
    return take_heap(2 * GiB);
}

// Loading a module whose kernels can call malloc takes about 140 MiB, whichever kernel runs.
static Step first_kernel_when_full(int index) {
    if (index == 0) return take_plain(1472 * MiB);
    if (index > 1) return plain(index);
    use_frame<16><<<1, 1>>>(0);
    return finish(cudaGetLastError(), 256 * MiB);
}

static Step graph_node(int) {
    const size_t bytes = 2 * BLOCK;
    cudaMemAllocNodeParams allocation{};
    allocation.poolProps.allocType = cudaMemAllocationTypePinned;
    allocation.poolProps.location = {cudaMemLocationTypeDevice, 0};
    allocation.bytesize = bytes;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    MUST(cudaGraphCreate(&graph, 0));
    later([=] { MUST(cudaGraphDestroy(graph)); });
    TRY(bytes, cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));
    TRY(bytes, cudaGraphInstantiate(&executable, graph, 0));
    later([=] { MUST(cudaGraphExecDestroy(executable)); });
    Step step = finish(cudaGraphLaunch(executable, cudaStreamPerThread), bytes);
    if (!step.code) later([block = allocation.dptr] { MUST(cudaFree(block)); });
    return step;
}

static Step after_resets(int index) {
    for (int round = 0; index == 0 && round < 2; round++) {
        void *block;
        cudaArray_t array;
        cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
        MUST(cudaMalloc(&block, GiB));
        MUST(cudaMalloc(&block, 256));
        MUST(cudaMallocManaged(&block, BLOCK));
        MUST(cudaMallocArray(&array, &format, 4096, 4096));
        MUST(cudaDeviceReset());
    }
    return plain(index);
}

// tests/gpu/test_routes.py reads the names from these lines.
static const Route ROUTES[] = {
    {"plain", plain},
    {"globals", globals, PERMANENT},
    {"globals-too-big-by-launch", globals_too_big<launch_with_globals>},
    {"globals-too-big-by-query", globals_too_big<query_with_globals>},
    {"globals-too-big-by-copy", globals_too_big<copy_to_globals>},
    {"local-arrays", local_arrays},
    {"stack-limit", stack_limit},
    {"heap", heap, PERMANENT},
    {"heap-too-big", heap_too_big},
    {"first-kernel-when-full", first_kernel_when_full},
    {"graph-node", graph_node},
    {"after-resets", after_resets},
};

int main(int argc, char **argv) { return drive_named(ROUTES, argc, argv); }
