// Copy workloads. Each is timed until the device is idle, and the large ones check their bytes.
#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <thread>

#include "workload.h"

static char *device, *pageable;

// Word `index` of both buffers. Copies keep their offset, so any right copy leaves it in place.
static uint64_t word(size_t index) { return (index + 1) * 0x9E3779B97F4A7C15; }

// Visits about one word of each page, at a place that moves through the page.
template <class Visit> static void sample(char *buffer, size_t size, Visit visit) {
    for (size_t index = 0; index < size / 8; index += 509)
        visit(reinterpret_cast<uint64_t *>(buffer)[index], word(index));
}

static void verify(char *buffer, size_t size) {
    sample(buffer, size, [](uint64_t found, uint64_t wanted) { require(found == wanted, "a copy's bytes"); });
}

static char *pinned() {
    static char *start;
    if (!start) {
        CHECK(cudaMallocHost(&start, GiB));
        std::memcpy(start, pageable, GiB);
    }
    return start;
}

static void copy(bool upload, char *host, size_t offset, size_t size) {
    if (upload) CHECK(cudaMemcpy(device + offset, host + offset, size, cudaMemcpyHostToDevice));
    else CHECK(cudaMemcpy(host + offset, device + offset, size, cudaMemcpyDeviceToHost));
    CHECK(cudaStreamSynchronize(nullptr));
}

static double whole(const std::string &name, bool upload, char *host) {
    if (upload) CHECK(cudaMemset(device, 0, GiB));
    else sample(host, GiB, [](uint64_t &found, uint64_t) { found = 0; });
    CHECK(cudaDeviceSynchronize());
    const double cpu = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    const double time = time_once([&] { copy(upload, host, 0, GiB); });
    report(name + "_cpu", microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu);
    if (upload) copy(false, pinned(), 0, GiB);
    verify(upload ? pinned() : host, GiB);
    return time;
}

// Successive copies walk through the buffer, so that the source is not in the CPU's caches.
static double part(bool upload, size_t size) {
    static size_t offset;
    return time_warm([=] {
        if (offset + size > GiB) offset = 0;
        copy(upload, pageable, offset, size);
        offset += size;
    });
}

static double download_to_untouched() {
    const size_t size = 256 * MiB;
    void *fresh = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(fresh != MAP_FAILED, "host memory is available");
    const double time = time_once([&] { copy(false, static_cast<char *>(fresh), 0, size); });
    verify(static_cast<char *>(fresh), size);
    munmap(fresh, size);
    return time;
}

static double upload_rows() {
    return time_once([] {
        const size_t pitch = 8 * KiB;
        CHECK(cudaMemcpy2D(device, pitch, pageable, pitch, 7680, 32768, cudaMemcpyHostToDevice));
        CHECK(cudaStreamSynchronize(nullptr));
    });
}

static double upload_from_four_threads() {
    const auto upload = [](size_t offset) {
        CHECK(cudaMemcpyAsync(device + offset, pageable + offset, GiB / 4, cudaMemcpyHostToDevice,
                              cudaStreamPerThread));
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    };
    return time_once([&] {
        std::vector<std::thread> threads;
        for (size_t offset = 0; offset < GiB; offset += GiB / 4) threads.emplace_back(upload, offset);
        for (std::thread &thread : threads) thread.join();
    });
}

int main() {
    CHECK(cudaMalloc(&device, GiB));
    pageable = static_cast<char *>(std::malloc(GiB));
    require(pageable, "host memory is available");
    for (size_t index = 0; index < GiB / 8; index++) reinterpret_cast<uint64_t *>(pageable)[index] = word(index);
    copy(true, pinned(), 0, GiB);
    return serve({
        {"upload_1gib", [] { return whole("upload_1gib", true, pageable); }},
        {"download_1gib", [] { return whole("download_1gib", false, pageable); }},
        {"pinned_upload", [] { return whole("pinned_upload", true, pinned()); }},
        {"pinned_download", [] { return whole("pinned_download", false, pinned()); }},
        {"upload_16mib", [] { return part(true, 16 * MiB); }},
        {"download_16mib", [] { return part(false, 16 * MiB); }},
        {"upload_4mib", [] { return part(true, 4 * MiB); }},
        {"download_4mib", [] { return part(false, 4 * MiB); }},
        {"upload_1mib", [] { return part(true, MiB); }},
        {"download_1mib", [] { return part(false, MiB); }},
        {"upload_4kib", [] { return part(true, 4 * KiB); }},
        {"download_4kib", [] { return part(false, 4 * KiB); }},
        {"first_upload", [] { return time_once([] { copy(true, pageable, 0, 16 * MiB); }); }},
        {"download_untouched", download_to_untouched},
        {"upload_rows", upload_rows},
        {"upload_four_threads", upload_from_four_threads},
    });
}
