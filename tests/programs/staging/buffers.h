// A pageable and a device buffer, and random copies between them that check every byte.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

#include "forms.h"

// The bytes of all large pageable copies that have succeeded.
inline std::atomic<size_t> stageable;

struct Buffers {
    size_t size;
    std::vector<char> host, expected;
    CUdeviceptr device;
    // The device is filled and read through pinned memory, which is never staged.
    char *pinned;
    CUstream stream;
    std::mt19937_64 random;

    explicit Buffers(size_t size, unsigned seed = 1) : size(size), host(size), expected(size), random(seed) {
        CHECK(cuMemAlloc(&device, size));
        CHECK(cuMemAllocHost(reinterpret_cast<void **>(&pinned), size));
        CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    }

    ~Buffers() {
        CHECK(cuStreamDestroy(stream));
        CHECK(cuMemFreeHost(pinned));
        CHECK(cuMemFree(device));
    }

    // The bytes repeat only at a prime distance, so a misplaced piece shows.
    void scribble(char *start, size_t count) {
        char period[10007];
        for (char &byte : period) byte = char(random());
        for (size_t at = 0; at < count; at += sizeof period)
            std::memcpy(start + at, period, std::min(sizeof period, count - at));
    }

    void fill(size_t count) {
        scribble(host.data(), count);
        scribble(pinned, count);
        CHECK(cuMemcpyHtoDAsync(device, pinned, count, stream));
        CHECK(cuStreamSynchronize(stream));
    }

    bool device_is_expected(size_t count) {
        CHECK(cuMemcpyDtoHAsync(pinned, device, count, stream));
        CHECK(cuStreamSynchronize(stream));
        return std::memcmp(pinned, expected.data(), count) == 0;
    }

    // All of both buffers, as rows if the form has them.
    Copy whole(const Form &form, bool upload) {
        const size_t width = form.has_rows() ? 4096 : size;
        return {upload, host.data(), device, width, size / width, width, width};
    }

    // Makes a copy of odd shape and of up to `largest` bytes, which is at most `size` less 2 MiB.
    void check_random_copy(const Form &form, bool upload, size_t largest) {
        const size_t span = largest - random() % (largest / 4), used = span + 2 * MiB;
        const size_t host_lead = random() % 5000, device_lead = random() % 5000;
        Copy copy{upload, host.data() + host_lead, device + device_lead, span};
        copy.x = random() % 7;
        if (form.has_rows()) {
            const size_t widest[] = {300, 70000, span / 3};
            copy.width = 100 + random() % widest[random() % 3];
            copy.host_pitch = copy.x + copy.width + random() % 3 * 5;
            copy.device_pitch = copy.x + copy.width + random() % 3 * 7;
            copy.y = copy.width < 70000 ? random() % 4 : 0;
            copy.rows = span / (copy.width + 20);
        }
        fill(used);
        char *from = upload ? host.data() : pinned, *to = upload ? pinned : host.data();
        std::memcpy(expected.data(), to, used);
        for (size_t row = copy.y; row < copy.y + copy.rows; row++) {
            const size_t on_host = host_lead + row * copy.host_pitch + copy.x;
            const size_t on_device = device_lead + row * copy.device_pitch + copy.x;
            std::memcpy(&expected[upload ? on_device : on_host], from + (upload ? on_host : on_device), copy.width);
        }

        const CUstream given = random() % 2 ? stream : nullptr;
        CHECK(form.run(copy, given));
        if (copy.width * copy.rows >= 2 * MiB) stageable += copy.width * copy.rows;
        if (upload) {
            // The source is the program's again on return, even from an asynchronous call.
            std::memset(host.data(), 0, used);
            CHECK(cuStreamSynchronize(form.queue(given)));
            REQUIRE(device_is_expected(used));
        } else {
            REQUIRE(std::memcmp(host.data(), expected.data(), used) == 0);
        }
    }
};
