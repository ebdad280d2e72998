// Fills an NVIDIA card and an Intel card from one process, 16 MiB at a time, and waits for a line.
#include <cuda.h>

#include "level_zero.h"

int main(void) {
    CUcontext cuda;
    CUdeviceptr block;
    void *memory;
    int on_nvidia = 0, on_intel = 0;
    start();
    EXPECT(!cuInit(0) && !cuDevicePrimaryCtxRetain(&cuda, 0) && !cuCtxSetCurrent(cuda));
    for (int step = 0; step < 100; step++) {
        on_nvidia += !cuMemAlloc(&block, 16 * MIB);
        on_intel += !zeMemAllocDevice(context, &on_device, 16 * MIB, 0, device, &memory);
    }
    printf("taken nvidia=%d intel=%d\n", on_nvidia * 16, on_intel * 16);
    getchar();
}
