// Every way to free, on every kind of memory: at the start, inside, and a second time.
#include "transcript.h"

static CUresult free_host(CUdeviceptr p) { return cuMemFreeHost(HOST(p)); }

static CUresult free_async(CUdeviceptr p) {
    CUresult result = cuMemFreeAsync(p, NULL);
    MUST(cuStreamSynchronize(NULL));
    return result;
}

static const struct {
    const char *name;
    CUresult (*call)(CUdeviceptr);
} frees[] = {
    {"cuMemFree", cuMemFree}, {"cuMemFreeHost", free_host}, {"cuMemFreeAsync", free_async},
};

void pairs(void) {
    static const enum kind kinds[] = {DEVICE,  PITCHED, PINNED,     ALL_FLAGS,
                                      MANAGED, ORDERED, REGISTERED, VIRTUAL};
    start();
    for (size_t k = 0; k < COUNT(kinds); k++) {
        for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
            for (size_t f = 0; f < COUNT(frees); f++) {
                about("%s %zu, %s", kind_name(kinds[k]), size, frees[f].name);
                struct block block = take(kinds[k], size);
                CUresult inside = frees[f].call(block.start + 512);
                CUresult first = frees[f].call(block.start);
                CUresult after = known(block.start);
                CUresult second = frees[f].call(block.start);
                say("inside %d, start %d, then known %d, again %d", inside, first, after, second);
                if (!known(block.start)) SHOW(give(block));
            }
        }
    }
}
