// A library's constructor uses the GPU for some seconds, while no other thread can load a library
// or look up a symbol. Built with PLUGIN this is that library, and without it the program.
#include "hazard.h"

#ifdef PLUGIN
__attribute__((constructor)) static void work(void) {
    // Each size is new, so the pool grows while the earlier blocks age and go back.
    for (size_t round = 1; round <= 8; round++) {
        CUdeviceptr block;
        OK(cuMemAlloc(&block, 2 * round * MIB));
        OK(cuMemFree(block));
        usleep(400 * 1000);
        CHECK(free_memory() > 0);
    }
    OK(cuDevicePrimaryCtxRelease(0));
}
#else
int main(int count, char **arguments) {
    start(0);
    // Long enough for background threads to start, and too short for them to finish.
    usleep(20 * 1000);
    CHECK(count == 2 && dlopen(arguments[1], RTLD_NOW));
}
#endif
