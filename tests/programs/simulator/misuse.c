// Mistakes that the simulator must not let pass: a `touch` of device memory by the host, or an
// `unmap` under queued work.
#include "hazards/hazard.h"

int main(int argc, char **argv) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr block;
    int go = 0;
    CHECK(argc == 2);
    start(0);
    if (!strcmp(argv[1], "touch")) return *(volatile char *)filled(4, 0);
    OK(cuMemAddressReserve(&block, 2 * MIB, 0, 0, 0));
    OK(cuMemCreate(&handle, 2 * MIB, &properties, 0));
    OK(cuMemMap(block, 2 * MIB, 0, handle, 0));
    OK(cuMemSetAccess(block, 2 * MIB, &access, 1));
    OK(cuLaunchHostFunc(NULL, wait_for_flag, &go));
    OK(cuMemsetD8(block, 1, 4));
    OK(cuMemUnmap(block, 2 * MIB));
    set_flag(&go);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}
