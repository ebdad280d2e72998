// Kernels on a second device reach the first one's blocks exactly while peer access is on.
// The argument says how the program ends: with access `disabled`, or `never` given.
#include "hazard.h"

static void reaches(CUdeviceptr block) {
    unsigned value = 0;
    OK(store_from_kernel(block));
    OK(cuMemcpyDtoH(&value, block, 4));
    EQUAL(value, 1);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    CUcontext owner = start(0);
    CUdeviceptr before[] = {filled(1000, 7), filled(5 * MIB, 7)};
    OK(cuMemFree(filled(8 * MIB, 7)));
    CUcontext visitor = start(1);
    CUdeviceptr own = filled(1000, 0);
    int device = -1;
    OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, own));
    EQUAL(device, 1);

    // Copies need no peer access.
    OK(cuMemcpyPeer(own, visitor, before[0], owner, 1000));
    EQUAL(content(own, 1000), 7);

    if (!strcmp(argv[1], "disabled")) {
        OK(cuCtxEnablePeerAccess(owner, 0));
        EQUAL(cuCtxEnablePeerAccess(owner, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        OK(cuCtxSetCurrent(owner));
        CUdeviceptr recycled = filled(8 * MIB, 7), after = filled(40 * MIB, 7);
        OK(cuCtxSetCurrent(visitor));
        reaches(before[0]);
        reaches(before[1]);
        reaches(recycled);
        reaches(after + 40 * MIB - 4);
        OK(cuMemFree(after));
        OK(cuCtxDisablePeerAccess(owner));
    } else {
        OK(cuCtxSetCurrent(owner));
        OK(cuDevicePrimaryCtxReset(0));
        start(0);
        before[1] = filled(5 * MIB, 7);
        OK(cuCtxSetCurrent(visitor));
    }
    EQUAL(store_from_kernel(before[1]), CUDA_ERROR_ILLEGAL_ADDRESS);
}
