// Which calls wait for work in another stream.
#include "transcript.h"
#include <stdatomic.h>

static atomic_int released, finished;
static CUstream slow;

static void dawdle(void *milliseconds) {
    for (size_t i = 0; i < (size_t)milliseconds && !released; i++) usleep(1000);
    finished = 1;
}

// The work lasts until the call has returned, or for `patience` milliseconds. A call that is known
// to wait gets little, and any other so much that a busy machine cannot use it up.
#define WHILE_BUSY(patience, call)                                        \
    do {                                                                  \
        released = finished = 0;                                          \
        MUST(cuLaunchHostFunc(slow, dawdle, (void *)patience));           \
        CUresult result = call;                                           \
        int waited = finished;                                            \
        released = 1;                                                     \
        MUST(cuStreamSynchronize(slow));                                  \
        say("%s = %d, %s", #call, result, waited ? "waits" : "does not wait"); \
    } while (0)
#define SHORT 150
#define LONG 20000

void waits(void) {
    start();
    MUST(cuStreamCreate(&slow, CU_STREAM_NON_BLOCKING));
    for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
        about("%zu", size);
        CUdeviceptr p, neighbour = take(DEVICE, size).start;
        void *host;
        WHILE_BUSY(LONG, cuMemAlloc(&p, size));
        WHILE_BUSY(SHORT, cuMemFree(p));
        WHILE_BUSY(LONG, cuMemAllocHost(&host, size));
        WHILE_BUSY(SHORT, cuMemFreeHost(host));
        WHILE_BUSY(LONG, cuMemFreeAsync(neighbour, slow));
    }
    about("others");
    struct block managed = take(MANAGED, SMALL), registered = take(REGISTERED, SMALL);
    struct block ordered = take(ORDERED, SMALL), mapped = take(VIRTUAL, SMALL);
    CUdeviceptr p = take(DEVICE, SMALL).start;
    int value;
    WHILE_BUSY(SHORT, give(managed));
    WHILE_BUSY(SHORT, give(registered));
    WHILE_BUSY(LONG, cuMemFree(ordered.start));
    WHILE_BUSY(LONG, give(mapped));
    WHILE_BUSY(LONG, cuMemFree(0));
    WHILE_BUSY(LONG, cuMemFree(p + 512));
    WHILE_BUSY(LONG, cuMemcpyDtoH(&value, p, 4));
    about("a blocking stream");
    MUST(cuStreamCreate(&slow, CU_STREAM_DEFAULT));
    WHILE_BUSY(SHORT, cuMemcpyDtoH(&value, p, 4));
    WHILE_BUSY(SHORT, cuMemcpyDtoHAsync(&value, p, 4, slow));
    WHILE_BUSY(LONG, cuMemsetD8(p, 0, 4));
}
