// A route is one way to take GPU memory. This drives one until it is refused, pausing for a line
// on stdin after each report so that a watcher can measure the process:
//
//   ready       it has a context
//   refused     the route was refused (code=0: never), after taking `taken` bytes
//   topped-up   plain blocks have filled whatever room the route left
//   recovered   it has freed everything, and then allocated and used a big block
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <vector>

constexpr size_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB;
// Routes are meant for a 2 GiB quota. Without one they stop here, and leave the card to others.
constexpr size_t CEILING = 3 * GiB;
constexpr size_t BLOCK = 64 * MiB;

// One attempt of a route: the driver's answer, and about how much it asked for.
struct Step {
    int code;
    size_t bytes;
};

enum Trait {
    // NVML does not count this memory towards the process.
    UNLISTED = 1,
    // Half of the quota or less can be had again, since the driver keeps the rest for good.
    PERMANENT = 2,
};

struct Route {
    const char *name;
    Step (*take)(int index);
    int traits = 0;
};

// A call that has to work.
#define MUST(call)                                                                    \
    do {                                                                              \
        if (int code_ = (call)) {                                                     \
            fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, code_); \
            exit(1);                                                                  \
        }                                                                             \
    } while (0)

// A call that may be refused, which ends the step.
#define TRY(bytes, call)                                          \
    do {                                                          \
        if (int code_ = (call)) {                                 \
            fprintf(stderr, "route: %s gave %d\n", #call, code_); \
            return Step{code_, (bytes)};                          \
        }                                                         \
    } while (0)

inline std::vector<std::function<void()>> undoings;

// Registers how to free something. All of it runs at the end, last first.
inline void later(std::function<void()> undo) {
    static std::mutex lock;
    std::lock_guard<std::mutex> guard(lock);
    undoings.push_back(std::move(undo));
}

inline void undo_all() {
    for (; !undoings.empty(); undoings.pop_back()) undoings.back()();
}

// Each program defines these with its own API.
void start();
Step take_plain(size_t bytes);
void use_plain(size_t bytes);

inline void pause_for_watcher() {
    fflush(stdout);
    for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

inline void drive(const Route &route) {
    start();
    puts("ready");
    pause_for_watcher();

    size_t taken = 0;
    Step step{};
    for (int index = 0; taken < CEILING && !(step = route.take(index)).code; index++)
        taken += step.bytes;
    printf("refused code=%d taken=%zu unlisted=%zu\n", step.code, taken,
           route.traits & UNLISTED ? taken : 0);
    pause_for_watcher();

    size_t added = 0;
    while (taken + added < 2 * CEILING && step.code && !take_plain(16 * MiB).code)
        added += 16 * MiB;
    printf("topped-up added=%zu\n", added);
    pause_for_watcher();

    undo_all();
    use_plain(route.traits & PERMANENT ? 256 * MiB : 1280 * MiB);
    puts("recovered");
    pause_for_watcher();
}

template <size_t N> int drive_named(const Route (&routes)[N], int argc, char **argv) {
    for (const Route &route : routes) {
        if (argc == 1) puts(route.name);
        else if (!strcmp(argv[1], route.name)) return drive(route), 0;
    }
    if (argc > 1) fprintf(stderr, "no route %s; run without arguments for the list\n", argv[1]);
    return argc == 1 ? 0 : 2;
}
