// Calls that are meant for one kind of memory, made on every kind.
#include "transcript.h"

static int sync_memops(CUdeviceptr address) {
    int value = 0;
    CUresult result = cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
    return result ? -(int)result : value;
}

static void set_attributes(struct block block) {
    CUdeviceptr p = block.start;
    struct block other = take(block.kind, block.size);
    int on = 1, off = 0, two = 2;
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p + 100));
    FACT(sync_memops(p));
    FACT(sync_memops(other.start));
    SHOW(cuPointerSetAttribute(&off, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    FACT(sync_memops(p));
    SHOW(cuPointerSetAttribute(&two, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    FACT(sync_memops(p));
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_IS_MANAGED, p));
    cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, other.start);
    MUST(give(other));
    struct block reused = take(block.kind, block.size);
    FACT(sync_memops(reused.start));
    MUST(give(reused));
}

static void host_calls(struct block block) {
    void *p = HOST(block.start), *inside = HOST(block.start + 100);
    unsigned flags = 99;
    CUdeviceptr device = 0;
    if (!SHOW(cuMemHostGetFlags(&flags, p))) FACT(flags);
    if (!SHOW(cuMemHostGetFlags(&flags, inside))) FACT(flags);
    if (!SHOW(cuMemHostGetDevicePointer(&device, inside, 0))) FACT(device == block.start + 100);
    SHOW(cuMemHostGetDevicePointer(&device, p, 1));
    if (block.kind == VIRTUAL) return;
    SHOW(cuMemHostGetFlags(&flags, HOST(block.start + block.size)));
    SHOW(cuMemHostGetDevicePointer(&device, HOST(block.start + block.size), 0));
    if (!SHOW(cuMemHostRegister(p, block.size, 0))) SHOW(cuMemHostUnregister(p));
    if (!SHOW(cuMemHostRegister(inside, 100, 0))) SHOW(cuMemHostUnregister(inside));
    SHOW(cuMemHostUnregister(inside));
    if (block.kind != REGISTERED) SHOW(cuMemHostUnregister(p));
}

static void managed_calls(struct block block) {
    CUdeviceptr p = block.start;
    CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    int value;
    SHOW(cuMemAdvise(p, 512, CU_MEM_ADVISE_SET_READ_MOSTLY, device));
    if (!SHOW(cuMemRangeGetAttribute(&value, 4, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, p, 512)))
        FACT(value);
    SHOW(cuMemPrefetchAsync(p, 512, device, 0, NULL));
    SHOW(cuStreamAttachMemAsync(NULL, p, 0, CU_MEM_ATTACH_GLOBAL));
    MUST(cuCtxSynchronize());
}

static void sharing_calls(struct block block) {
    CUdeviceptr p = block.start;
    CUipcMemHandle handle;
    CUmemPoolPtrExportData data;
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    CUmemRangeHandleType dma_buf = CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD;
    int fd;
    if (!SHOW(cuMemGetHandleForAddressRange(&fd, p, 2 * MIB, dma_buf, 0))) close(fd);
    if (!SHOW(cuMemGetHandleForAddressRange(&fd, p + 1, 2 * MIB, dma_buf, 0))) close(fd);
    // The driver crashes on a range that leaves a stream-ordered pool.
    if (block.kind != ORDERED && !SHOW(cuMemGetHandleForAddressRange(&fd, p, 64 * MIB, dma_buf, 0)))
        close(fd);
    SHOW(cuMemPoolExportPointer(&data, p));
    SHOW(cuIpcGetMemHandle(&handle, p));
    SHOW(cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, p));
}

static void vmm_calls(struct block block) {
    CUdeviceptr p = block.start;
    CUmemAccessDesc access = device_access(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CUmemAllocationProp properties = device_memory();
    CUmemGenericAllocationHandle handle;
    unsigned long long flags;
    if (!SHOW(cuMemRetainAllocationHandle(&handle, HOST(p)))) SHOW(cuMemRelease(handle));
    if (!SHOW(cuMemGetAccess(&flags, &access.location, p))) FACT(flags);
    SHOW(cuMemSetAccess(p, 4 * MIB, &access, 1));
    MUST(cuMemCreate(&handle, 2 * MIB, &properties, 0));
    SHOW(cuMemMap(p, 2 * MIB, 0, handle, 0));
    MUST(cuMemRelease(handle));
    if (block.kind == VIRTUAL) return;
    SHOW(cuMemAddressFree(p, 4 * MIB));
    SHOW(cuMemUnmap(p, 4 * MIB));
    if (block.kind == DEVICE) SHOW(cuIpcCloseMemHandle(p));
}

void calls(void) {
    start();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        about("%s", kind_name(kind));
        struct block block = take(kind, LARGE);
        set_attributes(block);
        host_calls(block);
        if (kind != REGISTERED) managed_calls(block);
        sharing_calls(block);
        vmm_calls(block);
        FACT(known(block.start));
        SHOW(give(block));
    }
    for (enum kind kind = DEVICE; kind <= PINNED; kind += PINNED) {
        about("small %s", kind_name(kind));
        struct block block = take(kind, SMALL);
        set_attributes(block);
        host_calls(block);
        SHOW(give(block));
        about("freed %s", kind_name(kind));
        CUdeviceptr p = block.start, device;
        CUipcMemHandle handle;
        unsigned on = 1, flags;
        SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
        SHOW(cuMemHostGetFlags(&flags, HOST(p)));
        SHOW(cuMemHostGetDevicePointer(&device, HOST(p), 0));
        SHOW(cuMemHostUnregister(HOST(p)));
        SHOW(cuIpcGetMemHandle(&handle, p));
    }
}
