// A job that obeys one line at a time and answers each with one line. It is built for CUDA, or with
// -DLEVEL_ZERO. Blocks are known by number, and every byte of them can be checked.
//
//   take KIND BYTES    a block of plain, host, mapped, ordered or managed memory: "ok" or "refused"
//   write N, check N   fills block N with new data; compares it, giving "ok" or "wrong"
//   check-all          the same for all blocks
//   dense              leaves the pages of zeros out of all data; say it before the first write
//   byte N             the block's first byte
//   free N             "ok" or "error"; free-inside, free-again and free-behind-work likewise
//   address N          where it lies
//   range N            the size that the driver gives for its last byte, or "unknown"
//   spare               the free memory that it is shown
//   total, poll        the card's size; what a watchdog asks
//   hold, release      starts and ends work that lasts
//   restart            ends the context and makes another
//   open PATH, fork     keeps a file open; gives the resident pages of a forked child
//   fail RULES         injects failures into a simulated driver
//   churn THREADS SEED starts threads that take, write, check and free without end; "rounds" counts
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

enum kind { PLAIN, HOST, MAPPED, ORDERED, MANAGED };
static const char *const KINDS[] = {"plain", "host", "mapped", "ordered", "managed"};

#ifdef LEVEL_ZERO
#include "level_zero_gpu.h"
#else
#include "cuda_gpu.h"
#endif

struct block {
    enum kind kind;
    char *memory;
    size_t size;
    unsigned long long handle;
    uint64_t seed; // Zero until it is written.
    int is_live;
};

static int is_dense;

// No stretch repeats another, so a misplaced page shows. One page in four is zeros.
static uint64_t word_of(uint64_t seed, size_t index) {
    return !is_dense && (index / (2 * MIB / 8) + seed) % 4 == 3 ? 0 : (index + (seed << 32) + 1) * 0x9e3779b97f4a7c15u;
}

static int take(struct block *block, enum kind kind, size_t size) {
    *block = (struct block){kind, .size = size};
    return block->is_live = !!(block->memory = gpu_allocate(kind, size, &block->handle));
}

static void write_block(struct block *block, uint64_t seed) {
    uint64_t *words = malloc(block->size + 8);
    for (size_t index = 0; index <= block->size / 8; index++) words[index] = word_of(seed, index);
    gpu_copy(block->memory, words, block->size);
    block->seed = seed;
    free(words);
}

static int is_intact(const struct block *block) {
    if (!block->is_live || !block->seed) return 1;
    uint64_t *words = malloc(block->size + 8), differences = 0;
    gpu_copy(words, block->memory, block->size);
    for (size_t index = 0; index < block->size / 8; index++) differences |= words[index] ^ word_of(block->seed, index);
    free(words);
    return !differences;
}

static int give_back(struct block *block, size_t offset) {
    int failed = gpu_free(block->kind, block->memory + offset, block->size, block->handle);
    block->is_live &= !!failed;
    return failed;
}

static long rounds;

static void *churn(void *first) {
    unsigned state = (uintptr_t)first;
    struct block mine[4] = {0};
    gpu_join();
    for (;;) {
        struct block *block = &mine[rand_r(&state) % 4];
        CHECK(is_intact(block));
        if (!block->is_live) {
            enum kind kind = (enum kind[]){PLAIN, PLAIN, MAPPED, ORDERED}[rand_r(&state) % 4];
            size_t size = kind == MAPPED ? 2 * MIB : (size_t)(1 + rand_r(&state) % 24) << (6 + rand_r(&state) % 12);
            if (take(block, kind, size)) write_block(block, 1 + rand_r(&state));
        } else if (rand_r(&state) % 3) {
            write_block(block, 1 + rand_r(&state));
        } else {
            CHECK(!give_back(block, 0));
        }
        __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED);
        usleep(rand_r(&state) % 8 ? 2000 : 60000);
    }
}

// The resident memory of a child, in pages.
static const char *forked_size(void) {
    static char answer[32];
    int ends[2];
    CHECK(!pipe(ends));
    if (!fork()) _exit(fscanf(fopen("/proc/self/statm", "r"), "%*s %31s", answer) != 1 || write(ends[1], answer, 32) != 32);
    CHECK(read(ends[0], answer, 32) == 32);
    return answer;
}

static const char *obey(const char *verb, const char *word, size_t number) {
    static struct block blocks[4096];
    static size_t count, seeds;
    static char answer[64];
    struct block *block = &blocks[atoi(word) % 4096];
#define IS(name) (!strcmp(verb, name))
#define NUMBER(value) (sprintf(answer, "%zu", (size_t)(value)), answer)
    if (IS("take")) {
        enum kind kind = PLAIN;
        while (strcmp(KINDS[kind], word)) CHECK(++kind <= MANAGED);
        return take(&blocks[count], kind, number) ? count++, "ok" : "refused";
    }
    if (IS("check")) return is_intact(block) ? "ok" : "wrong";
    if (IS("check-all")) {
        for (block = blocks; block < blocks + count; block++)
            if (!is_intact(block)) return "wrong";
    } else if (IS("byte")) {
        unsigned char byte;
        return gpu_copy(&byte, block->memory, 1), NUMBER(byte);
    } else if (IS("free") || IS("free-again") || IS("free-inside")) {
        if (give_back(block, IS("free-inside") ? 512 : 0)) return "error";
    } else if (IS("free-behind-work")) {
        if (block->is_live = 0, gpu_free_behind_work(block->memory)) return "error";
    } else if (IS("range")) {
        void *first;
        size_t size;
        return gpu_range(block->memory + block->size - 1, &first, &size) && first == block->memory ? NUMBER(size) : "unknown";
    } else if (IS("churn")) {
        pthread_t thread;
        for (int index = 0; index < atoi(word); index++) pthread_create(&thread, NULL, churn, (void *)(number + index));
    } else if (IS("restart")) gpu_restart(), count = 0;
    else if (IS("write")) write_block(block, ++seeds);
    else if (IS("dense")) is_dense = 1;
    else if (IS("address")) return NUMBER(block->memory);
    else if (IS("total")) return NUMBER(gpu_total());
    else if (IS("spare")) return NUMBER(gpu_spare());
    else if (IS("open")) CHECK(fopen(word, "r"));
    else if (IS("fork")) return forked_size();
    else if (IS("rounds")) return NUMBER(__atomic_load_n(&rounds, __ATOMIC_RELAXED));
    else if (IS("poll")) gpu_poll();
    else if (IS("hold")) gpu_hold();
    else if (IS("release")) gpu_release();
    else if (IS("fail")) gpu_fail(word);
    else return gpu_obey(verb, block->memory, block->size);
    return "ok";
}

int main(void) {
    char line[400];
    gpu_start();
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        char verb[32] = "", word[300] = "";
        size_t number = 0;
        sscanf(line, "%31s %299s %zu", verb, word, &number);
        puts(obey(verb, word, number));
    }
    // Threads that still churn must not meet a driver that is shutting down.
    if (rounds) _exit(0);
}
