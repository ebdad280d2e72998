// Blocks of every kind, each filled with a tag of its own that is checked before it is freed.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "board.h"

enum Kind { PLAIN, PINNED, ORDERED, MAPPED, MANAGED };

struct Block {
    Kind kind;
    CUdeviceptr address;
    size_t bytes;
    unsigned tag;
};

// Whether a call that takes memory got it. Out of memory is the only other right answer.
inline bool granted(CUresult code) {
    if (code == CUDA_ERROR_OUT_OF_MEMORY) board->refused++;
    else if (code) FAIL("an allocation gave %d", code);
    return !code;
}

// An injected failure has no other effect, so a call that gives memory back is tried again.
#define INSIST(call)                                      \
    do {                                                  \
        int tries_ = 0;                                   \
        while (tries_ < 8 && (call)) tries_++;            \
        if (tries_ == 8) FAIL("%s keeps failing", #call); \
    } while (0)

// Log-uniform from 256 bytes up, and a multiple of four.
inline size_t random_size(Random &random, size_t largest) {
    double exponent = std::uniform_real_distribution<>(8, std::log2(largest))(random);
    return size_t(std::exp2(exponent)) & ~size_t(3);
}

inline bool map_new_handle(Block &block) {
    block.bytes = (block.bytes + 2 * MiB - 1) & ~(2 * MiB - 1);
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    if (!granted(cuMemCreate(&handle, block.bytes, &properties, 0))) return false;
    bool reserved = granted(cuMemAddressReserve(&block.address, block.bytes, 0, 0, 0));
    bool mapped = reserved && granted(cuMemMap(block.address, block.bytes, 0, handle, 0));
    bool usable = mapped && granted(cuMemSetAccess(block.address, block.bytes, &access, 1));
    INSIST(cuMemRelease(handle));
    if (mapped && !usable) INSIST(cuMemUnmap(block.address, block.bytes));
    if (reserved && !usable) MUST(cuMemAddressFree(block.address, block.bytes));
    return usable;
}

inline bool obtain(Block &block) {
    switch (block.kind) {
    case PLAIN: return granted(cuMemAlloc(&block.address, block.bytes));
    case PINNED: return granted(cuMemAllocHost((void **)&block.address, block.bytes));
    case ORDERED: return granted(cuMemAllocAsync(&block.address, block.bytes, nullptr));
    case MAPPED: return map_new_handle(block);
    default: return granted(cuMemAllocManaged(&block.address, block.bytes, CU_MEM_ATTACH_GLOBAL));
    }
}

inline std::optional<Block> allocate(Random &random, Kind kind) {
    const size_t largest = board->largest_block / (kind == PINNED || kind == MANAGED ? 8 : 1);
    Block block{kind, 0, random_size(random, largest), unsigned(random())};
    if (!obtain(block)) return {};
    if (kind == PINNED) std::fill_n((unsigned *)block.address, block.bytes / 4, block.tag);
    else MUST(cuMemsetD32(block.address, block.tag, block.bytes / 4));
    return block;
}

// Reads a small block whole. Of a large one it reads both ends and a stretch in between.
inline void check(Random &random, const Block &block) {
    const size_t words = block.bytes / 4, window = std::min(words, 16 * KiB);
    std::vector<unsigned> copy(window);
    for (size_t start : {size_t(0), size_t(random() % (words - window + 1)), words - window}) {
        if (block.kind == PINNED) std::copy_n((unsigned *)block.address + start, window, &copy[0]);
        else MUST(cuMemcpyDtoH(&copy[0], block.address + 4 * start, 4 * window));
        for (size_t index = 0; index < window; index++)
            if (copy[index] != block.tag)
                FAIL("corrupt: kind %d, %zu bytes at %#llx, offset %zu has %#x, not %#x",
                     block.kind, block.bytes, block.address, 4 * (start + index), copy[index],
                     block.tag);
        if (window == words) break;
    }
    board->checked++;
}

inline void check_and_free(Random &random, const Block &block) {
    check(random, block);
    if (block.kind == PINNED) {
        MUST(cuMemFreeHost((void *)block.address));
    } else if (block.kind == ORDERED) {
        MUST(cuMemFreeAsync(block.address, nullptr));
    } else if (block.kind == MAPPED) {
        INSIST(cuMemUnmap(block.address, block.bytes));
        MUST(cuMemAddressFree(block.address, block.bytes));
    } else {
        MUST(cuMemFree(block.address));
    }
}
