// A block that is freed while work on it is queued must not be handed out before that work ends.
#include "hazard.h"

static CUstream stream;
static int go;

static void *release_soon(void *unused) {
    usleep(100000);
    set_flag(&go);
    return unused;
}

static CUdeviceptr with_late_write(size_t size) {
    CUdeviceptr block = filled(size, 0);
    go = 0;
    OK(cuLaunchHostFunc(stream, wait_for_flag, &go));
    OK(cuMemsetD8Async(block, 0xee, size, stream));
    return block;
}

static void next_block_is_undisturbed(size_t size) {
    CUdeviceptr next = filled(size, 7);
    set_flag(&go);
    OK(cuStreamSynchronize(stream));
    EQUAL(content(next, size), 7);
    OK(cuMemFree(next));
}

static void free_waits(CUdeviceptr block) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, release_soon, NULL));
    OK(cuMemFree(block));
    CHECK(__atomic_load_n(&go, __ATOMIC_SEQ_CST));
    pthread_join(thread, NULL);
}

int main(void) {
    CUstream capturing;
    CUgraph graph;
    start(0);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&capturing, CU_STREAM_NON_BLOCKING));
    for (size_t size = 1000; size < 10 * MIB; size *= 5000) {
        OK(cuMemFreeAsync(with_late_write(size), stream));
        next_block_is_undisturbed(size);

        free_waits(with_late_write(size));
        next_block_is_undisturbed(size);

        CUdeviceptr block = with_late_write(size);
        OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_RELAXED));
        free_waits(block);
        OK(cuStreamEndCapture(capturing, &graph));
        next_block_is_undisturbed(size);
    }
}
