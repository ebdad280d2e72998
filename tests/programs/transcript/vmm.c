// The rules of the virtual memory calls, which both a pool and a cache of handles must keep.
#include "transcript.h"

#define PAGE (2 * MIB)

static CUmemAccessDesc writable;

static void creation(void) {
    CUmemAllocationProp plain = device_memory(), odd = plain, read;
    CUmemGenericAllocationHandle h;
    size_t granule = 0;
    SHOW(cuMemGetAllocationGranularity(&granule, &plain, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    FACT(granule);
    SHOW(cuMemGetAllocationGranularity(&granule, &plain, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    FACT(granule);
    SHOW(cuMemCreate(&h, 0, &plain, 0));
    SHOW(cuMemCreate(&h, MIB, &plain, 0));
    SHOW(cuMemCreate(&h, PAGE, &plain, 1));
    SHOW(cuMemCreate(&h, (size_t)1 << 50, &plain, 0));
    SHOW(cuMemCreate(&h, PAGE, NULL, 0));
    SHOW(cuMemCreate(NULL, PAGE, &plain, 0));
    odd.location.id = 99;
    SHOW(cuMemCreate(&h, PAGE, &odd, 0));
    odd = plain, odd.type = CU_MEM_ALLOCATION_TYPE_INVALID;
    SHOW(cuMemCreate(&h, PAGE, &odd, 0));
    about("host memory");
    odd = plain, odd.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    if (!SHOW(cuMemCreate(&h, PAGE, &odd, 0))) SHOW(cuMemRelease(h));
    about("properties");
    odd = plain, odd.allocFlags.gpuDirectRDMACapable = 1;
    odd.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    MUST(cuMemCreate(&h, PAGE, &odd, 0));
    SHOW(cuMemGetAllocationPropertiesFromHandle(&read, h));
    FACT(read.requestedHandleTypes);
    FACT(read.allocFlags.gpuDirectRDMACapable);
    SHOW(cuMemRelease(h));
    SHOW(cuMemRelease(0));
}

static void mapping(void) {
    CUmemAllocationProp plain = device_memory();
    CUmemGenericAllocationHandle h, retained;
    CUdeviceptr p;
    unsigned long long flags = 9;
    int value = 42, fd;
    SHOW(cuMemAddressReserve(&p, 0, 0, 0, 0));
    SHOW(cuMemAddressReserve(&p, 1000, 0, 0, 0));
    SHOW(cuMemAddressReserve(&p, PAGE, 3, 0, 0));
    SHOW(cuMemAddressReserve(&p, PAGE, 0, 0, 1));
    MUST(cuMemAddressReserve(&p, 8 * PAGE, 0, 0, 0));
    MUST(cuMemCreate(&h, 2 * PAGE, &plain, 0));
    FACT(p % PAGE);
    SHOW(cuMemExportToShareableHandle(&fd, h, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    SHOW(cuMemMap(p, PAGE, 0, h, 0));
    SHOW(cuMemMap(p, PAGE, PAGE, h, 0));
    SHOW(cuMemMap(p, 3 * PAGE, 0, h, 0));
    SHOW(cuMemMap(p + 4096, 2 * PAGE, 0, h, 0));
    SHOW(cuMemSetAccess(p, 2 * PAGE, &writable, 1));
    SHOW(cuMemUnmap(p, 2 * PAGE));
    SHOW(cuMemMap(p, 2 * PAGE, 0, h, 0));
    SHOW(cuMemMap(p, 2 * PAGE, 0, h, 0));
    SHOW(cuMemMap(p + 2 * PAGE, 2 * PAGE, 0, h, 0));
    about("mapped without access");
    describe((struct block){.start = p, .size = 8 * PAGE}, 0);
    if (!SHOW(cuMemGetAccess(&flags, &writable.location, p))) FACT(flags);
    SHOW(cuMemcpyHtoD(p, &value, 4));
    about("two mappings");
    SHOW(cuMemSetAccess(p, PAGE, &writable, 1));
    SHOW(cuMemSetAccess(p, 5 * PAGE, &writable, 1));
    SHOW(cuMemSetAccess(p, 4 * PAGE, &writable, 1));
    SHOW(cuMemsetD8(p, 0, 4 * PAGE));
    SHOW(cuMemsetD8(p, 0, 4 * PAGE + 1));
    SHOW(cuMemcpyHtoD(p + 2 * PAGE - 2, &value, 4));
    SHOW(cuMemcpyHtoD(p, &value, 4));
    if (!SHOW(cuMemRetainAllocationHandle(&retained, HOST(p + 100)))) FACT(retained == h);
    SHOW(cuMemRelease(retained));
    SHOW(cuMemRelease(h));
    about("released but mapped");
    value = 0;
    SHOW(cuMemcpyDtoH(&value, p + 2 * PAGE, 4));
    FACT(value);
    if (!SHOW(cuMemRetainAllocationHandle(&retained, HOST(p)))) {
        FACT(retained == h);
        SHOW(cuMemRelease(retained));
    }
    SHOW(cuMemAddressFree(p, 8 * PAGE));
    SHOW(cuMemUnmap(p, PAGE));
    SHOW(cuMemUnmap(p, 4 * PAGE));
    FACT(known(p));
    SHOW(cuMemAddressFree(p, PAGE));
    SHOW(cuMemAddressFree(p, 8 * PAGE));
    SHOW(cuMemAddressFree(p, 8 * PAGE));
}

static void sharing(void) {
    CUmemAllocationHandleType posix = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemAllocationProp shared = device_memory();
    CUmemGenericAllocationHandle h, imported;
    CUdeviceptr p;
    int fd, value = 0;
    shared.requestedHandleTypes = posix;
    shared.allocFlags.gpuDirectRDMACapable = 1;
    MUST(cuMemAddressReserve(&p, 2 * PAGE, 0, 0, 0));
    MUST(cuMemCreate(&h, PAGE, &shared, 0));
    MUST(cuMemExportToShareableHandle(&fd, h, posix, 0));
    MUST(cuMemImportFromShareableHandle(&imported, HOST(fd), posix));
    close(fd);
    FACT(imported == h);
    MUST(cuMemMap(p, PAGE, 0, h, 0));
    MUST(cuMemMap(p + PAGE, PAGE, 0, imported, 0));
    MUST(cuMemSetAccess(p, 2 * PAGE, &writable, 1));
    describe((struct block){.start = p, .size = 2 * PAGE}, 0);
    MUST(cuMemsetD32(p, 42, 1));
    MUST(cuMemcpyDtoH(&value, p + PAGE, 4));
    FACT(value);
    SHOW(cuMemUnmap(p, 2 * PAGE));
    SHOW(cuMemRelease(imported));
    SHOW(cuMemRelease(h));
}

void vmm(void) {
    start();
    writable = device_access(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    about("creation");
    creation();
    about("mapping");
    mapping();
    about("exported");
    sharing();
}
