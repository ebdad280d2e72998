// Leaks memory of every kind, or with an argument frees it all.
#include "start.h"

int main(int argc, char **argv) {
    (void)argv;
    start_driver();
    CUdeviceptr device[3], managed, ordered;
    void *pinned;
    CUmemGenericAllocationHandle handle;
    CUarray array;
    CUmemAllocationProp on_card = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUDA_ARRAY_DESCRIPTOR image = {1024, 1024, CU_AD_FORMAT_FLOAT, 1};

    for (volatile int index = 0; index < 3; index++) {
        MUST(cuMemAlloc(&device[index], 1000001)); // site: device
    }
    MUST(cuMemAllocHost(&pinned, 70001));                            // site: pinned
    MUST(cuMemAllocManaged(&managed, 50001, CU_MEM_ATTACH_GLOBAL));  // site: managed
    MUST(cuMemAllocAsync(&ordered, 30001, NULL));                    // site: stream_ordered
    MUST(cuMemCreate(&handle, 6 << 20, &on_card, 0));                // site: vmm
    MUST(cuArrayCreate(&array, &image));                             // site: array
    MUST(cuMemFree(device[1]));
    if (argc == 1) return 0;

    MUST(cuMemFree(device[0]));
    MUST(cuMemFree(device[2]));
    MUST(cuMemFreeHost(pinned));
    MUST(cuMemFree(managed));
    MUST(cuMemFreeAsync(ordered, NULL));
    MUST(cuMemRelease(handle));
    MUST(cuArrayDestroy(array));
}
