// Linked straight to the driver. Prints the card's size as it sees it around two refused
// allocations, and then frees and tries again. Meant for a quota of 2 GiB.

#include <cuda.h>
#include <stdio.h>

static void report(const char *moment, int code) {
    size_t free = 0, total = 0;
    cuMemGetInfo(&free, &total);
    printf("%s code=%d free=%zu total=%zu\n", moment, code, free, total);
}

int main(void) {
    const size_t GiB = 1 << 30;
    size_t total = 0;
    CUcontext context;
    CUdeviceptr first, second;
    if (cuInit(0) || cuDeviceTotalMem(&total, 0)) return 1;
    printf("card total=%zu\n", total);
    if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;

    report("start", 0);
    report("first", cuMemAlloc(&first, GiB));
    report("second", cuMemAlloc(&second, GiB));
    report("third", cuMemAlloc(&second, GiB));
    report("freed", cuMemFree(first));
    report("again", cuMemAlloc(&second, GiB + GiB / 4));
}
