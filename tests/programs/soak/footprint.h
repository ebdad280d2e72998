// What a process takes of the host, and whether that grows.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

struct Footprint {
    long heap, resident, files;

    static Footprint now() {
        std::ifstream status("/proc/self/status");
        long resident_kib = 0;
        for (std::string word; status >> word;)
            if (word == "RssAnon:") status >> resident_kib;
        std::filesystem::directory_iterator files("/proc/self/fd");
        struct mallinfo2 heap = mallinfo2();
        return {long(heap.uordblks + heap.hblkhd), resident_kib * 1024, std::distance(files, {})};
    }
};

// Caches fill and empty, so this compares floors: the last quarter's with the second quarter's.
inline long growth(const std::vector<Footprint> &history, long Footprint::*figure) {
    auto floor = [&](size_t quarter) {
        long least = history[history.size() * quarter / 4].*figure;
        for (size_t i = history.size() * quarter / 4; i < history.size() * (quarter + 1) / 4; i++)
            least = std::min(least, history[i].*figure);
        return least;
    };
    return floor(3) - floor(1);
}
