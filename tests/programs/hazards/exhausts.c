// Takes blocks of 16 MiB until it is refused, says how many it got, and can go on after a free.
#include "hazard.h"

int main(void) {
    CUdeviceptr last = 0, block;
    CUresult result;
    int count = 0;
    start(0);
    for (; !(result = cuMemAlloc(&block, 16 * MIB)); last = block) CHECK(++count < 256);
    EQUAL(result, CUDA_ERROR_OUT_OF_MEMORY);
    printf("blocks=%d\n", count);
    pause_at("full");
    OK(cuMemFree(last));
    EQUAL(content(filled(16 * MIB, 7), 16 * MIB), 7);
}
