/* Takes 64 MiB blocks until it is refused, and prints the card's size and the error. */
#include <cuda.h>
#include <stdio.h>

int main(void) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr block;
    size_t total;
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDeviceTotalMem(&total, device) ||
        cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context))
        return 1;

    CUresult result;
    int blocks = 0;
    while ((result = cuMemAlloc(&block, 64 << 20)) == CUDA_SUCCESS && blocks < 64) blocks++;
    printf("card of %zu MiB, error %d\n", total >> 20, result);
    return blocks == 0;
}
