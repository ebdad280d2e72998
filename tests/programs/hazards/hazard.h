// What the hazard programs share. Each checks itself, and exits 1 naming what failed first.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "store_kernel.h"
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

#define EQUAL(actual, expected) equal(actual, expected, #actual, __FILE__, __LINE__)
#define CHECK(condition) equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define OK(call) equal(call, CUDA_SUCCESS, #call, __FILE__, __LINE__)

static inline void equal(long long actual, long long expected, const char *what, const char *file,
                         int line) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, actual, expected);
    _exit(1);
}

// Makes the device's primary context current.
static inline CUcontext start(int device) {
    CUcontext context;
    setvbuf(stdout, NULL, _IOLBF, 0);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

// Says `moment`, and waits for a line from the test or for the end of the input.
static inline void pause_at(const char *moment) {
    puts(moment);
    for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

static inline CUdeviceptr filled(size_t size, unsigned char byte) {
    CUdeviceptr block;
    OK(cuMemAlloc(&block, size));
    OK(cuMemsetD8(block, byte, size));
    OK(cuStreamSynchronize(NULL));
    return block;
}

// The byte that fills the whole range, or -1.
static inline int content(CUdeviceptr block, size_t size) {
    unsigned char *copy = (unsigned char *)malloc(size);
    OK(cuMemcpy((uintptr_t)copy, block, size));
    int byte = memcmp(copy, copy + 1, size - 1) ? -1 : copy[0];
    free(copy);
    return byte;
}

static inline size_t free_memory(void) {
    size_t free, total;
    OK(cuMemGetInfo(&free, &total));
    return free;
}

// Has a kernel of the current context write 1 to four bytes, and waits for it.
static inline CUresult store_from_kernel(CUdeviceptr target) {
    CUmodule module;
    CUfunction store;
    void *arguments[] = {&target};
    OK(cuModuleLoadData(&module, store_ptx));
    OK(cuModuleGetFunction(&store, module, "store"));
    OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    return cuCtxSynchronize();
}

// A host function that holds up its stream until the flag is set.
static inline void wait_for_flag(void *flag) {
    while (!__atomic_load_n((int *)flag, __ATOMIC_SEQ_CST)) usleep(500);
}

static inline void set_flag(int *flag) { __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST); }

// The simulator's controls. On a real driver nothing fails, and every count is 0.
static inline void inject(const char *rules) {
    int (*fail)(const char *) = (int (*)(const char *))dlsym(RTLD_DEFAULT, "vramkeeperSimFail");
    if (fail) EQUAL(fail(rules), 0);
}

static inline long long driver_calls(const char *name) {
    typedef long long counter(const char *);
    counter *count = (counter *)dlsym(RTLD_DEFAULT, "vramkeeperSimCalls");
    return count ? count(name) : 0;
}
