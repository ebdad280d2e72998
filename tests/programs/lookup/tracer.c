// Another tool's preload, which wraps the same driver call as ours and finds it with RTLD_NEXT.

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

CUresult cuMemAlloc(CUdeviceptr *block, size_t bytes) {
    __typeof__(cuMemAlloc) *next = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    fprintf(stderr, "traced %zu\n", bytes);
    return next(block, bytes);
}
