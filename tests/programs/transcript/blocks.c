// Takes and gives back a block of each kind of memory.
#include "transcript.h"
#include <sys/mman.h>

const char *kind_name(enum kind kind) {
    static const char *const names[KINDS] = {
        "device",           "pitched",    "pinned",  "portable",       "mapped", "write-combined",
        "all pinned flags", "registered", "managed", "stream-ordered", "virtual",
    };
    return names[kind];
}

CUmemAllocationProp device_memory(void) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

CUmemAccessDesc device_access(CUmemAccess_flags flags) {
    return (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, 0}, flags};
}

// The reservation is twice the handle, which tells the two ranges apart.
static void map(struct block *block) {
    CUmemAllocationProp properties = device_memory();
    CUmemAccessDesc access = device_access(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    block->size = (block->size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
    MUST(cuMemAddressReserve(&block->start, 2 * block->size, 0, 0, 0));
    MUST(cuMemCreate(&block->handle, block->size, &properties, 0));
    MUST(cuMemMap(block->start, block->size, 0, block->handle, 0));
    MUST(cuMemSetAccess(block->start, block->size, &access, 1));
}

struct block take(enum kind kind, size_t size) {
    static const unsigned flags[KINDS] = {
        [PORTABLE] = CU_MEMHOSTALLOC_PORTABLE,
        [MAPPED] = CU_MEMHOSTALLOC_DEVICEMAP,
        [COMBINED] = CU_MEMHOSTALLOC_WRITECOMBINED,
        [ALL_FLAGS] = 7,
    };
    struct block block = {.kind = kind, .size = size};
    void *host = NULL;
    size_t pitch;
    switch (kind) {
    case DEVICE: MUST(cuMemAlloc(&block.start, size)); break;
    case PITCHED:
        MUST(cuMemAllocPitch(&block.start, &pitch, size / 3, 3, 4));
        block.size = 3 * pitch;
        break;
    case PINNED: MUST(cuMemAllocHost(&host, size)); break;
    case REGISTERED:
        host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MUST(cuMemHostRegister(host, size, 0));
        break;
    case MANAGED: MUST(cuMemAllocManaged(&block.start, size, CU_MEM_ATTACH_GLOBAL)); break;
    case ORDERED:
        MUST(cuMemAllocAsync(&block.start, size, NULL));
        MUST(cuStreamSynchronize(NULL));
        break;
    case VIRTUAL: map(&block); break;
    default: MUST(cuMemHostAlloc(&host, size, flags[kind]));
    }
    if (host) block.start = (uintptr_t)host;
    return block;
}

CUresult give(struct block block) {
    CUresult result;
    switch (block.kind) {
    case DEVICE:
    case PITCHED:
    case MANAGED: return cuMemFree(block.start);
    case REGISTERED:
        result = cuMemHostUnregister(HOST(block.start));
        munmap(HOST(block.start), block.size);
        return result;
    case ORDERED:
        result = cuMemFreeAsync(block.start, NULL);
        return result ? result : cuStreamSynchronize(NULL);
    case VIRTUAL:
        if ((result = cuMemUnmap(block.start, block.size))) return result;
        if ((result = cuMemRelease(block.handle))) return result;
        return cuMemAddressFree(block.start, 2 * block.size);
    default: return cuMemFreeHost(HOST(block.start));
    }
}

CUresult known(CUdeviceptr address) {
    unsigned type;
    return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
}
