// Routes through calls that take memory without naming a size: contexts and limits.
#pragma once

#include <cuda.h>

#include "code.h"

inline Step contexts(int) {
    const size_t bytes = 640 * MiB;  // The most that a context was seen to cost.
    CUcontext context;
    TRY(bytes, cuCtxCreate(&context, nullptr, 0, 0));
    MUST(cuCtxPopCurrent(nullptr));
    later([=] { MUST(cuCtxDestroy(context)); });
    return {0, bytes};
}

// What is destroyed with its context must be uncharged exactly once.
inline Step after_destroyed_contexts(int index) {
    for (int round = 0; index == 0 && round < 2; round++) {
        CUcontext context;
        CUdeviceptr block;
        MUST(cuCtxCreate(&context, nullptr, 0, 0));
        MUST(cuMemAlloc(&block, 640 * MiB));
        MUST(cuCtxDestroy(context));
    }
    return plain(index);
}

// Stacks and local arrays are reserved for every thread that the card can hold at once.
inline size_t resident_threads() {
    int processors, threads;
    MUST(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    MUST(cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 0));
    return size_t(processors) * threads;
}

inline void restore_later(CUlimit limit) {
    size_t value;
    MUST(cuCtxGetLimit(&value, limit));
    later([=] { MUST(cuCtxSetLimit(limit, value)); });
}

inline Step stack_limit(int index) {
    if (index == 0) restore_later(CU_LIMIT_STACK_SIZE);
    const size_t bytes = resident_threads() * KiB;
    TRY(bytes, cuCtxSetLimit(CU_LIMIT_STACK_SIZE, (index + 2) * KiB));
    return load_and_launch(ptx("", ""), bytes);
}

inline Step local_memory(int index) {
    if (index == 0) restore_later(CU_LIMIT_STACK_SIZE);
    return load_and_launch(ptx_with_frame((index + 2) * KiB), resident_threads() * KiB);
}

// The heap can be sized only once, so plain blocks follow.
inline Step heap(int index) {
    if (index > 0) return plain(index);
    MUST(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 768 * MiB));
    return load_and_launch(ptx_with_malloc(), 768 * MiB);
}

inline Step heap_too_big(int index) {
    if (index == 0) return take_plain(GiB);
    restore_later(CU_LIMIT_MALLOC_HEAP_SIZE);
    TRY(2 * GiB, cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 2 * GiB));
    return load_and_launch(ptx_with_malloc(), 2 * GiB);
}
