// A released handle is only reused for equal properties, and if nothing can reach its memory.
#include "hazard.h"

#define SIZE (4 * MIB)
#define POSIX CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static CUmemGenericAllocationHandle create(CUmemAllocationHandleType types) {
    CUmemAllocationProp wanted = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = types,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}},
                        got;
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, SIZE, &wanted, 0));
    OK(cuMemGetAllocationPropertiesFromHandle(&got, handle));
    EQUAL(got.requestedHandleTypes, types);
    return handle;
}

static CUdeviceptr map(CUmemGenericAllocationHandle handle) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    OK(cuMemAddressReserve(&start, SIZE, 0, 0, 0));
    OK(cuMemMap(start, SIZE, 0, handle, 0));
    OK(cuMemSetAccess(start, SIZE, &access, 1));
    return start;
}

static CUdeviceptr mark(CUdeviceptr start, unsigned char byte) {
    OK(cuMemsetD8(start, byte, SIZE));
    OK(cuCtxSynchronize());
    return start;
}

int main(void) {
    CUmemGenericAllocationHandle handle, other;
    int fd;
    start(0);
    OK(cuMemRelease(create(CU_MEM_HANDLE_TYPE_NONE)));

    // Released, but still mapped.
    CUdeviceptr first = mark(map(handle = create(POSIX)), 1);
    OK(cuMemRelease(handle));
    mark(map(create(POSIX)), 0xee);
    EQUAL(content(first, SIZE), 1);

    // Unmapped, but retained.
    OK(cuMemRetainAllocationHandle(&other, (void *)first));
    OK(cuMemUnmap(first, SIZE));
    mark(map(create(POSIX)), 0xee);
    EQUAL(content(first = map(other), SIZE), 1);

    // Gone from this process, but exported.
    OK(cuMemExportToShareableHandle(&fd, other, POSIX, 0));
    OK(cuMemUnmap(first, SIZE));
    OK(cuMemRelease(other));
    mark(map(create(POSIX)), 0xee);
    OK(cuMemImportFromShareableHandle(&other, (void *)(intptr_t)fd, POSIX));
    EQUAL(content(map(other), SIZE), 1);
}
