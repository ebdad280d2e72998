// Uses GPU memory as its input says, so that a test knows every figure that should be published.
// Each line is a command and a size in bytes. Each answer is the driver's result.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static CUresult obey(const char *command, size_t size) {
    CUdeviceptr block;
    void *host;
    if (!strcmp(command, "alloc")) return cuMemAlloc(&block, size);
    if (!strcmp(command, "pin")) return cuMemAllocHost(&host, size);
    return CUDA_ERROR_NOT_SUPPORTED;
}

int main(void) {
    CUdevice device;
    CUcontext context;
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) ||
        cuCtxSetCurrent(context)) {
        fputs("no context\n", stderr);
        return 1;
    }
    char command[16];
    size_t size;
    while (scanf("%15s %zu", command, &size) == 2) {
        printf("%d\n", obey(command, size));
        fflush(stdout);
    }
    return 0;
}
