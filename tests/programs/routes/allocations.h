// Routes through calls that allocate at once.
#pragma once

#include <cuda.h>

#include "route.h"

Step take_plain(size_t bytes) {
    CUdeviceptr block;
    TRY(bytes, cuMemAlloc(&block, bytes));
    later([=] { MUST(cuMemFree(block)); });
    return {0, bytes};
}

inline Step plain(int) { return take_plain(32 * MiB); }
inline Step small(int) { return take_plain(192 * KiB + 1); }
// The driver rounds this up to twice its size.
inline Step odd(int) { return take_plain(2 * MiB + 1); }

// Blocks of many sizes come and go first, and a few small ones stay among them.
inline Step after_churn(int index) {
    CUdeviceptr live[16] = {};
    for (int step = 0; index == 0 && step < 600; step++) {
        CUdeviceptr &victim = live[rand() % 16];
        MUST(cuMemFree(victim));
        MUST(cuMemAlloc(&victim, 17 * MiB + rand() % (48 * MiB)));
        if (step % 100 == 99) MUST(take_plain(17 * MiB).code);
    }
    for (CUdeviceptr block : live) MUST(cuMemFree(block));
    return take_plain(200 * MiB);
}

inline Step pitched(int) {
    const size_t width = 513, height = 32768;
    CUdeviceptr block;
    size_t pitch;
    TRY(width * height, cuMemAllocPitch(&block, &pitch, width, height, 4));
    later([=] { MUST(cuMemFree(block)); });
    return {0, pitch * height};
}

inline Step managed(int) {
    CUdeviceptr block;
    TRY(BLOCK, cuMemAllocManaged(&block, BLOCK, CU_MEM_ATTACH_GLOBAL));
    later([=] { MUST(cuMemFree(block)); });
    MUST(cuMemsetD8(block, 1, BLOCK));
    MUST(cuCtxSynchronize());
    return {0, BLOCK};
}

inline Step array_2d(int) {
    CUDA_ARRAY_DESCRIPTOR shape{4096, 4096, CU_AD_FORMAT_FLOAT, 1};
    CUarray array;
    TRY(BLOCK, cuArrayCreate(&array, &shape));
    later([=] { MUST(cuArrayDestroy(array)); });
    return {0, BLOCK};
}

// Each side is one past a tile, so the padding is large.
inline Step array_3d(int) {
    CUDA_ARRAY3D_DESCRIPTOR shape{257, 257, 129, CU_AD_FORMAT_FLOAT, 1, 0};
    const size_t bytes = 4 * shape.Width * shape.Height * shape.Depth;
    CUarray array;
    TRY(bytes, cuArray3DCreate(&array, &shape));
    later([=] { MUST(cuArrayDestroy(array)); });
    return {0, bytes};
}

inline Step mipmap(int) {
    CUDA_ARRAY3D_DESCRIPTOR shape{4096, 4096, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    const size_t bytes = BLOCK * 4 / 3;
    CUmipmappedArray array;
    TRY(bytes, cuMipmappedArrayCreate(&array, &shape, 13));
    later([=] { MUST(cuMipmappedArrayDestroy(array)); });
    return {0, bytes};
}

inline CUresult create_handle(CUmemGenericAllocationHandle *handle) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    return cuMemCreate(handle, BLOCK, &properties, 0);
}

// Afterwards only the mapping keeps the memory alive.
inline CUdeviceptr map_and_release(CUmemGenericAllocationHandle handle) {
    CUdeviceptr address;
    CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    MUST(cuMemAddressReserve(&address, BLOCK, 0, 0, 0));
    later([=] { MUST(cuMemAddressFree(address, BLOCK)); });
    MUST(cuMemMap(address, BLOCK, 0, handle, 0));
    MUST(cuMemSetAccess(address, BLOCK, &access, 1));
    MUST(cuMemRelease(handle));
    return address;
}

inline Step handle_held(int) {
    CUmemGenericAllocationHandle handle;
    TRY(BLOCK, create_handle(&handle));
    later([=] { MUST(cuMemRelease(handle)); });
    return {0, BLOCK};
}

inline Step handle_released_but_mapped(int) {
    CUmemGenericAllocationHandle handle;
    TRY(BLOCK, create_handle(&handle));
    CUdeviceptr address = map_and_release(handle);
    later([=] { MUST(cuMemUnmap(address, BLOCK)); });
    return {0, BLOCK};
}

inline Step handle_retained(int) {
    CUmemGenericAllocationHandle handle;
    TRY(BLOCK, create_handle(&handle));
    CUdeviceptr address = map_and_release(handle);
    MUST(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void *>(address)));
    MUST(cuMemUnmap(address, BLOCK));
    later([=] { MUST(cuMemRelease(handle)); });
    return {0, BLOCK};
}
