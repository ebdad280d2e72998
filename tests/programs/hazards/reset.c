// Fills most of its memory in contexts that end in each of the four ways, and never frees.
#define CUDA_ENABLE_DEPRECATED
#include "hazard.h"

static CUdeviceptr occupy(void) {
    CUdeviceptr block;
    void *host;
    OK(cuMemAllocHost(&host, 3 * MIB));
    OK(cuMemAllocManaged(&block, 100 * MIB, CU_MEM_ATTACH_GLOBAL));
    OK(cuMemAlloc(&block, 1000 * MIB));
    return filled(1000, 7);
}

int main(void) {
    CUcontext created;
    unsigned type;
    OK(cuInit(0));
    OK(cuCtxCreate(&created, NULL, 0, 0));
    CUdeviceptr block = occupy();
    OK(cuCtxDestroy(created));
    CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, block));
    OK(cuCtxCreate(&created, NULL, 0, 0));
    OK(cuCtxAttach(&created, 0));
    block = occupy();
    OK(cuCtxDetach(created));
    EQUAL(content(block, 1000), 7);
    OK(cuCtxDetach(created));
    start(0);
    occupy();
    OK(cuDevicePrimaryCtxRelease(0));
    start(0);
    occupy();
    OK(cuDevicePrimaryCtxReset(0));
    start(0);
    EQUAL(content(occupy(), 1000), 7);
    OK(cuDevicePrimaryCtxReset(0));
    pause_at("ended");
}
