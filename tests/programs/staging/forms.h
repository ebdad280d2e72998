// Every entry point that copies between the host and a device, behind one signature.
#pragma once

#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

constexpr size_t MiB = 1 << 20;

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
#define CHECK(call) REQUIRE((call) == CUDA_SUCCESS)

// What the calling thread is doing, for the message of a failure.
inline thread_local std::string doing;

inline void require(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: %s (%s)\n", file, line, text, doing.c_str());
    _exit(1);
}

// A rectangle at column `x` and row `y` of both buffers. Linear forms copy one row.
struct Copy {
    bool upload;
    char *host;
    CUdeviceptr device;
    size_t width, rows = 1, host_pitch = 0, device_pitch = 0, x = 0, y = 0;
};

enum class Style { directed, unified, rows, unified_rows, unaligned_rows };

struct Form {
    Style style;
    bool async, per_thread;

    bool has_rows() const { return style >= Style::rows; }

    std::string symbol(bool upload) const {
        const char *stem = style == Style::directed         ? (upload ? "HtoD" : "DtoH")
                           : style == Style::unified        ? ""
                           : style == Style::unaligned_rows ? "2DUnaligned"
                                                            : "2D";
        return std::string("cuMemcpy") + stem + (async ? "Async" : "");
    }

    // The stream that the copy goes to when it is given `stream`.
    CUstream queue(CUstream stream) const {
        return async && stream ? stream : per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    }

    template <class... Arguments> CUresult call(bool upload, CUstream stream, Arguments... all) const {
        void *entry;
        const int flags = per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                     : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
        CHECK(cuGetProcAddress(symbol(upload).c_str(), &entry, 12000, flags, nullptr));
        if (async) return reinterpret_cast<CUresult (*)(Arguments..., CUstream)>(entry)(all..., stream);
        return reinterpret_cast<CUresult (*)(Arguments...)>(entry)(all...);
    }

    CUresult run(const Copy &copy, CUstream stream = nullptr) const {
        doing = symbol(copy.upload) + (per_thread ? " per thread, " : ", ") +
                std::to_string(copy.rows) + " rows of " + std::to_string(copy.width) +
                (copy.upload ? " up" : " down");
        if (has_rows()) {
            const CUDA_MEMCPY2D described = describe(copy);
            return call(copy.upload, stream, &described);
        }
        const CUdeviceptr host = CUdeviceptr(copy.host + copy.x), device = copy.device + copy.x;
        return call(copy.upload, stream, copy.upload ? device : host, copy.upload ? host : device, copy.width);
    }

    CUDA_MEMCPY2D describe(const Copy &copy) const {
        const bool unified = style == Style::unified_rows;
        const CUmemorytype host = unified ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST;
        const CUmemorytype device = unified ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_DEVICE;
        char *as_host = unified ? nullptr : copy.host;
        const CUdeviceptr as_device = unified ? CUdeviceptr(copy.host) : 0;
        const size_t x = copy.x, y = copy.y;
        if (copy.upload)
            return {x, y, host,   as_host, as_device,   nullptr, copy.host_pitch,
                    x, y, device, nullptr, copy.device, nullptr, copy.device_pitch, copy.width, copy.rows};
        return {x, y, device, nullptr, copy.device, nullptr, copy.device_pitch,
                x, y, host,   as_host, as_device,   nullptr, copy.host_pitch, copy.width, copy.rows};
    }
};

inline std::vector<Form> all_forms() {
    std::vector<Form> forms;
    for (bool per_thread : {false, true}) {
        for (Style style : {Style::directed, Style::unified, Style::rows, Style::unified_rows})
            for (bool async : {false, true}) forms.push_back({style, async, per_thread});
        forms.push_back({Style::unaligned_rows, false, per_thread});
    }
    return forms;
}
