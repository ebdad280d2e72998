// Takes GPU memory through the driver API by the route named in its argument. See route.h.

#include <atomic>
#include <thread>

#include "allocations.h"
#include "code.h"
#include "hidden_costs.h"
#include "stream_ordered.h"

static CUcontext primary;

void start() {
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&primary, 0));
    MUST(cuCtxSetCurrent(primary));
}

void use_plain(size_t bytes) {
    CUdeviceptr block;
    unsigned last = 0;
    MUST(cuMemAlloc(&block, bytes));
    MUST(cuMemsetD32(block + bytes - MiB, 0x600d, MiB / 4));
    MUST(cuMemcpyDtoH(&last, block + bytes - 4, 4));
    MUST(last != 0x600d);
    MUST(cuMemFree(block));
}

static Step many_threads(int) {
    Step (*const ways[])(int) = {plain, default_pool<cuMemAllocAsync>, handle_held, array_2d};
    const int count = 16;
    std::atomic<size_t> taken{0};
    std::atomic<int> code{0}, arrived{0};
    std::vector<std::thread> threads;
    for (int index = 0; index < count; index++)
        threads.emplace_back([&, take = ways[index % 4]] {
            MUST(cuCtxSetCurrent(primary));
            for (arrived++; arrived < count;) std::this_thread::yield();
            Step step{};
            while (taken < CEILING && !(step = take(0)).code) taken += step.bytes;
            if (step.code != CUDA_ERROR_OUT_OF_MEMORY) MUST(step.code);
            code |= step.code;
        });
    for (std::thread &thread : threads) thread.join();
    // The refusal is the next step's, so that this one's bytes count.
    return taken ? Step{0, taken} : Step{code, 0};
}

// Each way leaves most of the quota idle, and the next one needs it.
static Step after_idle_memory(int index) {
    if (index == 0)
        for (auto take : {plain, own_pool<cuMemAllocFromPoolAsync>, handle_held, graph_node,
                          default_pool<cuMemAllocAsync>, pitched}) {
            for (size_t taken = 0; taken < 1152 * MiB;) {
                Step step = take(0);
                MUST(step.code);
                taken += step.bytes;
            }
            undo_all();
        }
    return array_2d(index);
}

// tests/gpu/test_routes.py reads the names from these lines.
static const Route ROUTES[] = {
    {"plain", plain},
    {"small", small},
    {"odd-sized", odd},
    {"after-churn", after_churn},
    {"pitched", pitched},
    {"managed", managed, UNLISTED},
    {"array", array_2d},
    {"array-3d", array_3d},
    {"mipmap", mipmap},
    {"handle", handle_held},
    {"handle-released-but-mapped", handle_released_but_mapped},
    {"handle-retained", handle_retained},
    {"default-pool", default_pool<cuMemAllocAsync>},
    {"default-pool-per-thread", default_pool<cuMemAllocAsync_ptsz>},
    {"own-pool", own_pool<cuMemAllocFromPoolAsync>},
    {"own-pool-per-thread", own_pool<cuMemAllocFromPoolAsync_ptsz>},
    {"many-pools", many_pools},
    {"graph-node", graph_node},
    {"graph-captured", graph_captured},
    {"graph-scratch", graph_scratch},
    {"contexts", contexts},
    {"after-destroyed-contexts", after_destroyed_contexts},
    {"module-globals", module_globals},
    {"module-from-file", module_from_file},
    {"managed-globals", managed_globals, UNLISTED},
    {"library-globals-by-lookup", library_globals<by_lookup>},
    {"library-globals-by-launch", library_globals<by_launch>},
    {"library-globals-by-query", library_globals<by_query>},
    {"library-globals-by-setting", library_globals<by_setting>},
    {"preserved-library-globals", library_globals<by_launch, true>},
    {"printf-when-full", call_when_full<ptx_with_printf>},
    {"malloc-when-full", call_when_full<ptx_with_malloc>},
    {"printf-again-when-full", call_again_when_full},
    {"stack-limit", stack_limit},
    {"local-memory", local_memory},
    {"heap", heap, PERMANENT},
    {"heap-too-big", heap_too_big},
    {"many-threads", many_threads},
    {"after-idle-memory", after_idle_memory},
};

int main(int argc, char **argv) { return drive_named(ROUTES, argc, argv); }
