// Calls after a kernel has written to an address that nothing is mapped at.
#include "transcript.h"
#include "../hazards/store_kernel.h"

void fault(void) {
    CUmodule module;
    CUfunction store;
    CUdeviceptr p, nowhere = 8;
    CUmemAllocationProp properties = device_memory();
    CUmemGenericAllocationHandle handle;
    CUipcMemHandle ipc;
    size_t size;
    unsigned value = 0;
    void *host;
    start();
    struct block device = take(DEVICE, SMALL), pinned = take(PINNED, SMALL);
    struct block mapped = take(VIRTUAL, SMALL);
    // A pool now has blocks that it could hand out without asking the driver.
    MUST(give(take(DEVICE, SMALL)));
    MUST(give(take(PINNED, SMALL)));
    MUST(cuModuleLoadData(&module, store_ptx));
    MUST(cuModuleGetFunction(&store, module, "store"));
    about("a sound kernel");
    SHOW(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&device.start}, NULL));
    SHOW(cuMemcpyDtoH(&value, device.start, 4));
    FACT(value);
    about("after the fault");
    SHOW(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&nowhere}, NULL));
    SHOW(cuCtxSynchronize());
    SHOW(cuMemAlloc(&p, SMALL));
    SHOW(cuMemAlloc(&p, 0));
    SHOW(cuMemAllocPitch(&p, &size, 100, 3, 4));
    SHOW(cuMemAllocHost(&host, SMALL));
    SHOW(cuMemAllocManaged(&p, SMALL, CU_MEM_ATTACH_GLOBAL));
    SHOW(cuMemAllocAsync(&p, SMALL, NULL));
    SHOW(cuMemGetInfo(&size, &size));
    SHOW(cuDeviceTotalMem(&size, 0));
    SHOW(cuMemcpyDtoH(&value, device.start, 4));
    SHOW(cuMemsetD8(device.start, 0, SMALL + 1));
    SHOW(known(device.start));
    SHOW(cuMemGetAddressRange(&p, &size, device.start));
    SHOW(cuMemHostGetFlags(&value, HOST(pinned.start)));
    SHOW(cuIpcGetMemHandle(&ipc, device.start));
    SHOW(cuMemFree(0));
    SHOW(give(device));
    SHOW(give(pinned));
    SHOW(cuMemCreate(&handle, 2 * MIB, &properties, 0));
    SHOW(cuMemUnmap(mapped.start, mapped.size));
    SHOW(cuMemRelease(mapped.handle));
    SHOW(cuMemAddressFree(mapped.start, 2 * mapped.size));
    about("after a reset");
    CUcontext context;
    SHOW(cuDevicePrimaryCtxReset(0));
    if (!SHOW(cuDevicePrimaryCtxRetain(&context, 0))) SHOW(cuCtxSetCurrent(context));
    SHOW(cuMemAlloc(&p, SMALL));
}
