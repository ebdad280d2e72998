// Routes through modules and libraries.
#pragma once

#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "allocations.h"

constexpr size_t GLOBAL_BYTES = 200 * MiB;

// PTX with one kernel, `touch(u64 offset)`. Its offset hides from the compiler what is used.
inline std::string ptx(const std::string &declarations, const std::string &body) {
    return ".version 7.0\n.target sm_75\n.address_size 64\n" + declarations +
           "\n.visible .entry touch(.param .u64 offset)\n{\n"
           ".reg .b64 %rd<4>;\nld.param.u64 %rd0, [offset];\n" +
           body + "\nret;\n}\n";
}

inline std::string ptx_with_global(const std::string &attribute = "") {
    return ptx(".visible .global " + attribute + " .align 8 .b8 ballast[" +
                   std::to_string(GLOBAL_BYTES) + "];",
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

inline std::string ptx_with_printf() {
    return ptx(".extern .func (.param .b32 count) vprintf (.param .b64 text, .param .b64 values);",
               "{\n.param .b64 text;\n.param .b64 values;\n.param .b32 count;\n"
               "st.param.b64 [text], %rd0;\nst.param.b64 [values], %rd0;\n"
               "call.uni (count), vprintf, (text, values);\n}");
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

inline Step managed_globals(int) {
    return load_and_launch(ptx_with_global(".attribute(.managed)"), GLOBAL_BYTES);
}

inline Step module_from_file(int) {
    const std::string source = ptx_with_global();
    const int file = memfd_create("module", 0);
    MUST(write(file, source.data(), source.size()) != ssize_t(source.size()));
    CUmodule module;
    TRY(GLOBAL_BYTES, cuModuleLoad(&module, ("/proc/self/fd/" + std::to_string(file)).c_str()));
    later([=] { MUST(cuModuleUnload(module)); });
    return {0, GLOBAL_BYTES};
}

inline Step by_lookup(CUlibrary library, CUkernel) {
    CUdeviceptr global;
    return {cuLibraryGetGlobal(&global, nullptr, library, "ballast"), GLOBAL_BYTES};
}

inline Step by_launch(CUlibrary, CUkernel kernel) { return launch(CUfunction(kernel), GLOBAL_BYTES); }

inline Step by_query(CUlibrary, CUkernel kernel) {
    int blocks;
    return {cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, CUfunction(kernel), 32, 0), GLOBAL_BYTES};
}

inline Step by_setting(CUlibrary, CUkernel kernel) {
    const auto shared_size = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    return {cuKernelSetAttribute(shared_size, 4096, kernel, 0), GLOBAL_BYTES};
}

// A library reaches the card only when something in it is first used.
template <Step (*use)(CUlibrary, CUkernel), bool preserved = false> Step library_globals(int) {
    static const std::string source = ptx_with_global();
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    void *yes = reinterpret_cast<void *>(1);
    CUlibrary library;
    TRY(GLOBAL_BYTES,
        cuLibraryLoadData(&library, source.c_str(), nullptr, nullptr, 0, &option, &yes, preserved));
    later([=] { MUST(cuLibraryUnload(library)); });
    CUkernel kernel;
    TRY(GLOBAL_BYTES, cuLibraryGetKernel(&kernel, library, "touch"));
    return use(library, kernel);
}

// Code that calls the driver's own functions enlarges every stack, and unloading it does not help.
template <std::string (*source)()> Step call_when_full(int index) {
    if (index == 0) return take_plain(1504 * MiB);
    return index == 1 ? load_and_launch(source(), BLOCK) : plain(index);
}

// That is paid only once, so here it is the plain blocks that must be refused.
inline Step call_again_when_full(int index) {
    if (index == 1) return take_plain(1440 * MiB);
    if (index > 2) return plain(index);
    MUST(load_and_launch(ptx_with_printf(), 0).code);
    return {0, 0};
}
