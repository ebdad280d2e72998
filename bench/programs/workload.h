// What the benchmark's programs share. Each is an ordinary CUDA program that reads the name of a
// workload from stdin, runs it, and answers with one line of `measure=value` pairs.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

constexpr size_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB;

#define CHECK(call) check((call), #call)

inline void require(bool holds, const char *what) {
    if (holds) return;
    std::fprintf(stderr, "wrong result: %s\n", what);
    std::_Exit(1);
}

inline void check(cudaError_t status, const char *call) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
    std::_Exit(1);
}

inline double microseconds(clockid_t clock = CLOCK_MONOTONIC) {
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

template <class Work> double time_once(Work &&work) {
    const double start = microseconds();
    work();
    return microseconds() - start;
}

inline double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

// The median time of one call, after a warm-up. Calls are timed in batches of at least 100 us, so
// that reading the clock does not count, for about `budget` microseconds in all.
template <class Work> double time_warm(Work &&work, double budget = 4e3) {
    work();
    long calls = 1;
    const auto batch = [&] {
        for (long call = 0; call < calls; call++) work();
    };
    while (time_once(batch) < 100) calls *= 2;
    std::vector<double> times;
    for (const double end = microseconds() + budget; times.size() < 3 || microseconds() < end;)
        times.push_back(time_once(batch) / calls);
    return median(times);
}

// Adds a further measure to the answer of the workload that is running.
inline void report(const std::string &measure, double value) {
    std::printf("%s=%.9g ", measure.c_str(), value);
}

// A workload returns the value of the measure that has its name.
using Workloads = std::map<std::string, std::function<double()>>;

inline int serve(const Workloads &workloads) {
    void *first;
    CHECK(cudaMalloc(&first, 256));
    CHECK(cudaFree(first));
    std::cout << "ready" << std::endl;
    for (std::string name; std::getline(std::cin, name);) {
        report(name, workloads.at(name)());
        std::cout << std::endl;
    }
    return 0;
}
