// One process of the soak. In each round fresh threads do random things, then all is freed.
#pragma once

#include <sys/wait.h>

#include <functional>
#include <mutex>
#include <numeric>
#include <thread>

#include "block.h"
#include "footprint.h"

class Worker {
    static constexpr int STEPS = 40, SLOTS = 64;

    Seat &seat;
    Random seeds;
    CUcontext context;
    // Any thread may free what another allocated.
    std::mutex slots_lock;
    std::optional<Block> slots[SLOTS];
    // Guarded by the offer's own lock.
    std::optional<Block> offered;

    void replace_block(Random &random) {
        const Kind kinds[] = {PLAIN, PLAIN, PLAIN, PLAIN, PINNED, PINNED, ORDERED, MAPPED, MANAGED};
        std::optional<Block> block;
        if (std::none_of(board->seats, std::end(board->seats), std::mem_fn(&Seat::starved)))
            block = allocate(random, kinds[random() % std::size(kinds)]);
        {
            std::lock_guard guard(slots_lock);
            std::swap(block, slots[random() % SLOTS]);
        }
        if (block) check_and_free(random, *block);
    }

    void copy_both_ways(Random &random) {
        std::vector<unsigned> sent(board->largest_block / 8 + random() % 1000), back(sent.size());
        std::iota(sent.begin(), sent.end(), unsigned(random()));
        CUdeviceptr block;
        if (!granted(cuMemAlloc(&block, 4 * sent.size()))) return;
        MUST(cuMemcpyHtoD(block, sent.data(), 4 * sent.size()));
        MUST(cuMemcpyDtoH(back.data(), block, 4 * sent.size()));
        if (sent != back) FAIL("corrupt: a copy of %zu bytes came back changed", 4 * sent.size());
        MUST(cuMemFree(block));
    }

    // The child inherits whatever locks the other threads hold, and must not wait for them.
    void fork_child() {
        pid_t child = fork();
        if (child == 0) {
            CUdeviceptr block;
            _exit(cuMemAlloc(&block, MiB) == CUDA_SUCCESS);
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) != child) FAIL("cannot fork");
        if (status) FAIL("a forked child, which can have no memory, ended with %#x", status);
        board->forked++;
    }

    void withdraw(Random &random) {
        seat.offer.owner = 0;
        if (offered) check_and_free(random, *offered);
        offered.reset();
    }

    void offer_block(Random &random) {
        std::unique_lock guard(seat.offer, std::try_to_lock);
        if (!guard) return;
        withdraw(random);
        if (!(offered = allocate(random, PLAIN))) return;
        MUST(cuCtxSynchronize());
        if (!granted(cuIpcGetMemHandle(&seat.offer.handle, offered->address))) return;
        seat.offer.bytes = offered->bytes;
        seat.offer.tag = offered->tag;
        seat.offer.owner = getpid();
    }

    void read_offer(Random &random) {
        Offer &offer = board->seats[random() % PROCESSES].offer;
        std::unique_lock guard(offer, std::try_to_lock);
        if (!guard || offer.owner == 0 || &offer == &seat.offer) return;
        Block block{PLAIN, 0, offer.bytes, offer.tag};
        // Its owner may have been killed, so any error will do; wrong bytes will not.
        if (cuIpcOpenMemHandle(&block.address, offer.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
            return;
        check(random, block);
        MUST(cuIpcCloseMemHandle(block.address));
        board->imported++;
    }

    void run_thread(Random random) {
        MUST(cuCtxSetCurrent(context));
        for (int step = 0; step < STEPS; step++) {
            const int dice = random() % 400;
            if (dice < 1) fork_child();
            else if (dice < 3) copy_both_ways(random);
            else if (dice < 13) offer_block(random);
            else if (dice < 33) read_offer(random);
            else replace_block(random);
        }
    }

    void run_round() {
        std::vector<std::thread> threads;
        for (int index = 0; index < THREADS; index++)
            threads.emplace_back(&Worker::run_thread, this, Random(seeds()));
        for (std::thread &thread : threads) thread.join();
        for (std::optional<Block> &slot : slots) {
            if (slot) check_and_free(seeds, *slot);
            slot.reset();
        }
        MUST(cuCtxSynchronize());
    }

public:
    Worker(Seat &seat, unsigned long seed) : seat(seat), seeds(seed) {}

    // Returns when the soak is over and everything is freed, with its footprint after each round.
    std::vector<Footprint> run() {
        MUST(cuInit(0));
        MUST(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_BLOCKING_SYNC));
        while ((seat.starved = !granted(cuDevicePrimaryCtxRetain(&context, 0)))) usleep(10'000);
        MUST(cuCtxSetCurrent(context));
        std::vector<Footprint> history;
        for (; !board->stopping; seat.rounds++) {
            run_round();
            history.push_back(Footprint::now());
        }
        while (!seat.offer.try_lock()) usleep(1000);
        withdraw(seeds);
        seat.offer.unlock();
        return history;
    }
};
