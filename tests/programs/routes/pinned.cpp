// Takes page-locked host memory by each route in turn until it is refused, and frees it again.
// Meant for a pinned quota of 128 MiB; without one it stops at twice that.

#include <cuda.h>
#include <sys/mman.h>

#include "route.h"

constexpr size_t PIECE = 16 * MiB;

static Step alloc_host(int) {
    void *block;
    TRY(PIECE, cuMemAllocHost(&block, PIECE));
    later([=] { MUST(cuMemFreeHost(block)); });
    return {0, PIECE};
}

template <unsigned flags> static Step host_alloc(int) {
    void *block;
    TRY(PIECE, cuMemHostAlloc(&block, PIECE, flags));
    later([=] { MUST(cuMemFreeHost(block)); });
    return {0, PIECE};
}

static Step registered(int) {
    void *block = mmap(nullptr, PIECE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(block == MAP_FAILED);
    later([=] { MUST(munmap(block, PIECE)); });
    TRY(PIECE, cuMemHostRegister(block, PIECE, 0));
    later([=] { MUST(cuMemHostUnregister(block)); });
    return {0, PIECE};
}

static Step host_handle(int) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    CUmemGenericAllocationHandle handle;
    TRY(PIECE, cuMemCreate(&handle, PIECE, &properties, 0));
    later([=] { MUST(cuMemRelease(handle)); });
    return {0, PIECE};
}

int main() {
    const Route routes[] = {
        {"plain", alloc_host},
        {"mapped", host_alloc<CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP>},
        {"write-combined", host_alloc<CU_MEMHOSTALLOC_WRITECOMBINED>},
        {"registered", registered},
        {"handle", host_handle},
    };
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    for (const Route &route : routes) {
        size_t taken = 0;
        Step step{};
        while (taken < 256 * MiB && !(step = route.take(0)).code) taken += step.bytes;
        printf("%s code=%d taken=%zu\n", route.name, step.code, taken);
        undo_all();
    }
}
