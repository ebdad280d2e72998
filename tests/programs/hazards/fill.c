// Every new block holds the byte in the argument, even where an earlier block was written to.
#include "hazard.h"

enum { DEVICE, PITCHED, PINNED, MANAGED, ORDERED, KINDS };

static CUdeviceptr take(int kind, size_t size) {
    CUdeviceptr block;
    size_t pitch;
    if (kind == DEVICE) OK(cuMemAlloc(&block, size));
    if (kind == PITCHED) OK(cuMemAllocPitch(&block, &pitch, size / 2, 2, 4));
    if (kind == PINNED) OK(cuMemAllocHost((void **)&block, size));
    if (kind == MANAGED) OK(cuMemAllocManaged(&block, size, CU_MEM_ATTACH_GLOBAL));
    if (kind == ORDERED) OK(cuMemAllocAsync(&block, size, NULL));
    return block;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start(0);
    for (int kind = 0; kind < KINDS; kind++) {
        // Keeps the driver, too, from letting go of the small blocks' memory.
        take(kind, 1000);
        for (size_t size = 1000; size < 10 * MIB; size *= 5000) {
            for (int round = 0; round < 2; round++) {
                CUdeviceptr block = take(kind, size);
                EQUAL(content(block, size), atoi(argv[1]));
                OK(cuMemsetD8(block, 7, size));
                if (kind == PINNED) OK(cuMemFreeHost((void *)block));
                else OK(kind == ORDERED ? cuMemFreeAsync(block, NULL) : cuMemFree(block));
            }
        }
    }
}
