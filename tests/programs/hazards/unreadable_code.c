// Loads 512 MiB of globals in each way, first with too little quota left and then with enough.
// Their type is one that the simulator takes and vramkeeper does not know.
#include "hazard.h"

static const char ptx[] = ".version 9.0\n.target sm_75\n.global .b256 ballast[16777216];\n";

static CUresult as_module(void) {
    CUmodule module;
    CUresult status = cuModuleLoadData(&module, ptx);
    return status ? status : cuModuleUnload(module);
}

static CUresult as_library(unsigned preserved) {
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    void *yes = (void *)1;
    CUlibrary library;
    CUdeviceptr ballast;
    CUresult status = cuLibraryLoadData(&library, ptx, NULL, NULL, 0, &option, &yes, preserved);
    if (status) return status;
    status = cuLibraryGetGlobal(&ballast, NULL, library, "ballast");
    if (status) CHECK(free_memory() > 200 * MIB);
    OK(cuLibraryUnload(library));
    return status;
}

static void every_way_gives(CUresult expected) {
    size_t before = free_memory();
    EQUAL(as_module(), expected);
    EQUAL(as_library(0), expected);
    EQUAL(as_library(1), expected);
    EQUAL(free_memory(), before);
}

int main(void) {
    CUdeviceptr block;
    start(0);
    OK(cuMemAlloc(&block, free_memory() - 256 * MIB));
    every_way_gives(CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree(block));
    every_way_gives(CUDA_SUCCESS);
}
