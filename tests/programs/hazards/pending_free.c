// Allocates on one stream what a slower stream is still to free, where only one such block fits.
#include "hazard.h"

static void dawdle(void *unused) { usleep(200000); }

int main(void) {
    CUstream slow, other;
    CUdeviceptr first, second;
    CUmemoryPool pool;
    int no = 0;
    start(0);
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &no));
    OK(cuStreamCreate(&slow, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    OK(cuMemAllocAsync(&first, 1024 * MIB, slow));
    OK(cuLaunchHostFunc(slow, dawdle, NULL));
    OK(cuMemFreeAsync(first, slow));
    OK(cuMemAllocAsync(&second, 1024 * MIB, other));
    OK(cuMemFreeAsync(second, other));
    OK(cuCtxSynchronize());
}
