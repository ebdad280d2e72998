// Under a 2 GiB quota, an allocation needs idle memory while a stream-ordered free is stuck behind
// work that only ends after that allocation.
#include "hazard.h"

int main(void) {
    CUstream stream;
    CUdeviceptr block;
    int released = 0;
    start(0);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&block, 600 * MIB));
    OK(cuMemFree(block));
    OK(cuMemAllocAsync(&block, 256 * MIB, stream));
    OK(cuLaunchHostFunc(stream, wait_for_flag, &released));
    OK(cuMemFreeAsync(block, stream));
    OK(cuMemAlloc(&block, 1500 * MIB));
    set_flag(&released);
    OK(cuStreamSynchronize(stream));
}
