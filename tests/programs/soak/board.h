// What the soak's processes share: a page of counters, and one offered block each.
#pragma once

#include <cuda.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <random>

constexpr int PROCESSES = 4, THREADS = 4;
constexpr size_t KiB = 1024, MiB = 1024 * KiB;

#define FAIL(...)                                                  \
    do {                                                           \
        fprintf(stderr, "soak %d, line %d: ", getpid(), __LINE__); \
        fprintf(stderr, __VA_ARGS__);                              \
        fputc('\n', stderr);                                       \
        _exit(1);                                                  \
    } while (0)

#define MUST(call)                                                \
    do {                                                          \
        if (int code_ = (call)) FAIL("%s gave %d", #call, code_); \
    } while (0)

using Random = std::mt19937_64;

// A block that its owner lets other processes open.
struct Offer {
    // The process that is reading or replacing it. The supervisor clears this for one it kills.
    std::atomic<pid_t> user;
    std::atomic<pid_t> owner;
    CUipcMemHandle handle;
    size_t bytes;
    unsigned tag;

    bool try_lock() {
        pid_t nobody = 0;
        return user.compare_exchange_strong(nobody, getpid());
    }
    void unlock() { user = 0; }
};

struct Seat {
    std::atomic<long> rounds;
    // Its context was refused. Until it has one the others only free, or it might never start.
    std::atomic<bool> starved;
    std::atomic<bool> resting;
    Offer offer;
};

struct Board {
    size_t largest_block;
    std::atomic<bool> stopping;
    std::atomic<long> checked, refused, imported, forked;
    Seat seats[PROCESSES];
};

inline Board *board;
