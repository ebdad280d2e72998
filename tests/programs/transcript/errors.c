// Wrong arguments, and calls made too early.
#include "transcript.h"

#define HUGE ((size_t)1 << 50)

static void basics(void) {
    CUdeviceptr p = 0;
    void *host = NULL;
    size_t free, total, pitch;
    CUmemAllocationProp properties = device_memory();
    CUmemGenericAllocationHandle handle;
    CUipcMemHandle ipc = {{0}};
    CUmemoryPool pool;
    SHOW(cuMemAlloc(&p, SMALL));
    SHOW(cuMemAlloc(&p, 0));
    SHOW(cuMemAlloc(NULL, SMALL));
    SHOW(cuMemAllocPitch(&p, &pitch, 100, 100, 4));
    SHOW(cuMemAllocManaged(&p, SMALL, CU_MEM_ATTACH_GLOBAL));
    SHOW(cuMemAllocAsync(&p, SMALL, NULL));
    SHOW(cuMemAllocHost(&host, SMALL));
    SHOW(cuMemHostAlloc(&host, SMALL, 0));
    SHOW(cuMemFree(0));
    SHOW(cuMemFree(4096));
    SHOW(cuMemFreeHost(NULL));
    SHOW(cuMemFreeAsync(0, NULL));
    SHOW(cuMemGetInfo(&free, &total));
    SHOW(cuDeviceTotalMem(&total, 0));
    SHOW(cuDeviceGetDefaultMemPool(&pool, 0));
    SHOW(cuMemGetAddressRange(&p, &total, 4096));
    SHOW(known(4096));
    SHOW(cuIpcGetMemHandle(&ipc, 4096));
    SHOW(cuMemcpyHtoD(4096, &total, 8));
    SHOW(cuCtxSynchronize());
    if (!SHOW(cuMemAddressReserve(&p, 2 * MIB, 0, 0, 0))) SHOW(cuMemAddressFree(p, 2 * MIB));
    if (!SHOW(cuMemCreate(&handle, 2 * MIB, &properties, 0))) SHOW(cuMemRelease(handle));
}

static void *use_without_context(void *unused) {
    CUcontext context = start();
    struct block device = take(DEVICE, SMALL), pinned = take(PINNED, SMALL);
    CUdeviceptr p = device.start, mapped;
    void *host = HOST(pinned.start);
    CUipcMemHandle ipc;
    unsigned flags, on = 1;
    MUST(cuCtxSetCurrent(NULL));
    SHOW(cuMemcpyHtoD(p, host, 8));
    SHOW(cuMemsetD8(p, 0, 8));
    SHOW(cuIpcGetMemHandle(&ipc, p));
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    SHOW(cuMemHostGetFlags(&flags, host));
    SHOW(cuMemHostGetDevicePointer(&mapped, host, 0));
    SHOW(cuMemFree(p));
    SHOW(cuMemFreeHost(host));
    MUST(cuCtxSetCurrent(context));
    if (!SHOW(known(p))) MUST(give(device));
    if (!SHOW(known(pinned.start))) MUST(give(pinned));
    return unused;
}

// Also shows whether a call that fails, or takes nothing, writes to its output.
#define TRY(call) \
    (p = 7, show(#call, call), say("output: %s", p == 7 ? "untouched" : p ? "set" : "0"))

static void sizes(size_t size) {
    CUdeviceptr p;
    size_t pitch;
    TRY(cuMemAlloc(&p, size));
    TRY(cuMemAllocPitch(&p, &pitch, size, 1, 4));
    TRY(cuMemAllocPitch(&p, &pitch, 512, size, 4));
    TRY(cuMemAllocAsync(&p, size, NULL));
    TRY(cuMemAllocHost((void **)&p, size));
    TRY(cuMemHostAlloc((void **)&p, size, 0));
    if (!size) TRY(cuMemAllocManaged(&p, size, CU_MEM_ATTACH_GLOBAL));
}

static void flags(void) {
    CUdeviceptr p;
    size_t total;
    TRY(cuMemHostAlloc((void **)&p, SMALL, 8));
    TRY(cuMemHostAlloc((void **)&p, SMALL, 0x100));
    TRY(cuMemAllocManaged(&p, SMALL, 0));
    TRY(cuMemAllocManaged(&p, SMALL, CU_MEM_ATTACH_SINGLE));
    SHOW(cuDeviceTotalMem(&total, 99));
    SHOW(cuDeviceTotalMem(&total, -1));
    SHOW(cuMemFree(0));
    SHOW(cuMemFreeHost(NULL));
    SHOW(cuMemFreeAsync(0, NULL));
    SHOW(cuMemFree((uintptr_t)&total));
    SHOW(cuMemFreeHost(&total));
    SHOW(cuMemFreeAsync((uintptr_t)&total, NULL));
    SHOW(cuMemHostUnregister(&total));
    SHOW(cuMemHostRegister(&total, 0, 0));
    SHOW(cuMemHostRegister(NULL, 4096, 0));
}

static void null_outputs(enum kind kind) {
    struct block block = take(kind, SMALL);
    CUdeviceptr p = block.start, base;
    CUpointer_attribute type = CU_POINTER_ATTRIBUTE_MEMORY_TYPE, wrong = 999;
    size_t size;
    void *slot = &size, *no_slot = NULL;
    about("null outputs, %s", kind_name(kind));
    SHOW(cuMemGetAddressRange(NULL, &size, p));
    SHOW(cuMemGetAddressRange(&base, NULL, p));
    SHOW(cuMemGetAddressRange(NULL, NULL, p));
    SHOW(cuPointerGetAttribute(NULL, type, p));
    SHOW(cuPointerGetAttribute(&size, wrong, p));
    SHOW(cuPointerGetAttributes(1, &wrong, &slot, p));
    SHOW(cuPointerGetAttributes(0, &type, &slot, p));
    SHOW(cuPointerGetAttributes(1, NULL, &slot, p));
    SHOW(cuPointerGetAttributes(1, &type, NULL, p));
    SHOW(cuMemHostGetFlags(NULL, HOST(p)));
    SHOW(cuMemHostGetDevicePointer(NULL, HOST(p), 0));
    SHOW(cuIpcGetMemHandle(NULL, p));
    SHOW(cuPointerSetAttribute(NULL, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    SHOW(cuPointerGetAttributes(1, &type, &no_slot, p));
    MUST(give(block));
}

void errors(void) {
    about("before cuInit");
    basics();
    MUST(cuInit(0));
    about("no context");
    basics();
    about("live blocks, no context");
    on_another_thread(use_without_context, NULL);
    start();
    about("size 0");
    sizes(0);
    about("size 2^50");
    sizes(HUGE);
    about("size 2^64 - 1");
    sizes(SIZE_MAX);
    about("wrong arguments");
    flags();

    about("null outputs");
    CUdeviceptr p;
    size_t size;
    SHOW(cuMemAlloc(NULL, SMALL));
    SHOW(cuMemAllocPitch(NULL, &size, 100, 100, 4));
    SHOW(cuMemAllocPitch(&p, NULL, 100, 100, 4));
    SHOW(cuMemAllocManaged(NULL, SMALL, CU_MEM_ATTACH_GLOBAL));
    SHOW(cuMemAllocAsync(NULL, SMALL, NULL));
    SHOW(cuMemAllocHost(NULL, SMALL));
    SHOW(cuMemHostAlloc(NULL, SMALL, 0));
    SHOW(cuMemGetInfo(NULL, &size));
    SHOW(cuMemGetInfo(&size, NULL));
    SHOW(cuMemGetInfo(NULL, NULL));
    SHOW(cuDeviceTotalMem(NULL, 0));
    null_outputs(DEVICE);
    null_outputs(PINNED);
}
