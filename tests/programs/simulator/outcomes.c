// Prints the result of cuInit, the last byte of each device's UUID, and those of six allocations.
#include "hazards/hazard.h"

int main(void) {
    CUresult result = cuInit(0);
    CUdeviceptr block;
    CUuuid uuid;
    printf("init %d, cards", result);
    for (int device = 0; !cuDeviceGetUuid(&uuid, device); device++) printf(" %d", uuid.bytes[15]);
    if (result) return 0;
    start(0);
    printf(", allocations");
    for (int i = 0; i < 6; i++) printf(" %d", cuMemAlloc(&block, 100 * MIB));
}
