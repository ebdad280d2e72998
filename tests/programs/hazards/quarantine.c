// Under a 256 MiB quota, the simulator refuses the call named in the argument when the pool gives
// back 100 MiB. Those bytes are still on the card, so they must still count.
#include "hazard.h"

int main(int argc, char **argv) {
    CUdeviceptr block;
    CHECK(argc == 2);
    start(0);
    inject(argv[1]);
    OK(cuMemAlloc(&block, 100 * MIB));
    OK(cuMemFree(block));
    EQUAL(cuMemAllocManaged(&block, 200 * MIB, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(free_memory() <= 156 * MIB);
    pause_at("refused");
    EQUAL(content(filled(4 * MIB, 7), 4 * MIB), 7);
}
