// Routes through calls that take memory without naming a size: contexts, code and limits.
#pragma once

#include <cuda.h>

#include <string>

#include "allocations.h"

constexpr size_t GLOBAL_BYTES = 128 * MiB;

// PTX with one kernel, `touch(u64 offset)`. Its offset hides from the compiler what is used.
inline std::string ptx(const std::string &declarations, const std::string &body) {
    return ".version 7.0\n.target sm_75\n.address_size 64\n" + declarations +
           "\n.visible .entry touch(.param .u64 offset)\n{\n"
           ".reg .b64 %rd<4>;\nld.param.u64 %rd0, [offset];\n" +
           body + "\nret;\n}\n";
}

inline std::string ptx_with_global() {
    return ptx(".visible .global .align 8 .b8 ballast[" + std::to_string(GLOBAL_BYTES) + "];",
               "mov.u64 %rd1, ballast;\nadd.u64 %rd1, %rd1, %rd0;\nst.global.u64 [%rd1], %rd0;");
}

inline std::string ptx_with_frame(size_t bytes) {
    return ptx(".visible .global .align 8 .b8 result[8];",
               ".local .align 8 .b8 frame[" + std::to_string(bytes) +
                   "];\n"
                   "mov.u64 %rd1, frame;\nadd.u64 %rd2, %rd1, %rd0;\nst.local.u64 [%rd2], %rd0;\n"
                   "ld.local.u64 %rd3, [%rd1];\nst.global.u64 [result], %rd3;");
}

inline std::string ptx_with_malloc() {
    return ptx(".extern .func (.param .b64 block) malloc (.param .b64 size);\n"
               ".visible .global .align 8 .b8 result[8];",
               "{\n.param .b64 size;\n.param .b64 block;\nadd.u64 %rd1, %rd0, 64;\n"
               "st.param.b64 [size], %rd1;\ncall.uni (block), malloc, (size);\n"
               "ld.param.b64 %rd2, [block];\n}\nst.global.u64 [result], %rd2;");
}

inline Step launch(CUfunction kernel, size_t bytes) {
    unsigned long long offset = 0;
    void *arguments[] = {&offset};
    TRY(bytes, cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    MUST(cuCtxSynchronize());
    return {0, bytes};
}

inline Step load_and_launch(const std::string &source, size_t bytes) {
    CUmodule module;
    CUfunction kernel;
    TRY(bytes, cuModuleLoadData(&module, source.c_str()));
    later([=] { MUST(cuModuleUnload(module)); });
    TRY(bytes, cuModuleGetFunction(&kernel, module, "touch"));
    return launch(kernel, bytes);
}

inline Step module_globals(int) { return load_and_launch(ptx_with_global(), GLOBAL_BYTES); }

// A library reaches the card only when something in it is first used.
template <bool by_launch> Step library_globals(int) {
    static const std::string source = ptx_with_global();
    CUlibrary library;
    TRY(GLOBAL_BYTES,
        cuLibraryLoadData(&library, source.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    later([=] { MUST(cuLibraryUnload(library)); });
    if (by_launch) {
        CUkernel kernel;
        TRY(GLOBAL_BYTES, cuLibraryGetKernel(&kernel, library, "touch"));
        return launch(reinterpret_cast<CUfunction>(kernel), GLOBAL_BYTES);
    }
    CUdeviceptr global;
    TRY(GLOBAL_BYTES, cuLibraryGetGlobal(&global, nullptr, library, "ballast"));
    return {0, GLOBAL_BYTES};
}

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
