// After a kernel fault nothing is handed out, although blocks were ready, in any thread.
#include "hazard.h"

static CUdeviceptr live;

static void *is_refused(void *context) {
    CUdeviceptr block;
    void *host;
    OK(cuCtxSetCurrent((CUcontext)context));
    EQUAL(cuMemAlloc(&block, 1000), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemAlloc(&block, 4 * MIB), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemAllocHost(&host, 1000), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemFree(live), CUDA_ERROR_ILLEGAL_ADDRESS);
    return NULL;
}

int main(void) {
    CUcontext context = start(0);
    pthread_t thread;
    void *host;
    live = filled(1000, 7);
    OK(cuMemFree(filled(1000, 7)));
    OK(cuMemFree(filled(4 * MIB, 7)));
    OK(cuMemAllocHost(&host, 1000));
    OK(cuMemFreeHost(host));
    EQUAL(store_from_kernel(8), CUDA_ERROR_ILLEGAL_ADDRESS);
    is_refused(context);
    CHECK(!pthread_create(&thread, NULL, is_refused, context));
    pthread_join(thread, NULL);
    OK(cuDevicePrimaryCtxReset(0));
}
