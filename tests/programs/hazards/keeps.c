// Takes and frees 256 MiB again and again, by the route in the argument, then waits. It says how
// many times it did so, and how often the simulator had to create physical memory.
#include "hazard.h"

#define SIZE (256 * MIB)
#define ROUNDS 50

static void once(const char *route) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr block;
    if (!strcmp(route, "plain")) {
        OK(cuMemAlloc(&block, SIZE));
        OK(cuMemFree(block));
    } else if (!strcmp(route, "handle")) {
        OK(cuMemCreate(&handle, SIZE, &properties, 0));
        OK(cuMemRelease(handle));
    } else {
        OK(cuMemAllocAsync(&block, SIZE, NULL));
        OK(cuMemFreeAsync(block, NULL));
        OK(cuStreamSynchronize(NULL));
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start(0);
    size_t room = free_memory();
    for (int round = 0; round < ROUNDS; round++) once(argv[1]);
    CHECK(free_memory() + 8 * MIB > room);
    printf("rounds=%d creations=%lld\n", ROUNDS, driver_calls("cuMemCreate"));
    // Each line renews the use, so that a slow test still finds the memory kept.
    for (pause_at("idle"); !feof(stdin); pause_at("idle")) once(argv[1]);
}
