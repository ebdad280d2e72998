// Frees and allocates from thread-local and static destructors, and from an exit handler that
// was registered before the first use of the GPU.
#include "hazard.h"
#include <thread>

static CUcontext context;

// The real driver shuts down in an exit handler of its own.
static void late(CUresult result) {
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED);
}

struct Buffers {
    CUdeviceptr device = 0;
    void *host = nullptr;

    void take() {
        OK(cuMemAlloc(&device, 1000));
        OK(cuMemAllocHost(&host, 1000));
    }

    ~Buffers() {
        CUdeviceptr another = 0;
        late(cuMemFree(device));
        late(cuMemFreeHost(host));
        late(cuMemAlloc(&another, 3 * MIB));
        late(cuMemFree(another));
        puts("freed");
    }
};

static Buffers global;
static thread_local Buffers per_thread;
static Buffers *for_exit_handler = new Buffers;

int main() {
    atexit([] { delete for_exit_handler; });
    context = start(0);
    global.take();
    for_exit_handler->take();
    per_thread.take();
    std::thread([] {
        Buffers &mine = per_thread;
        OK(cuCtxSetCurrent(context));
        mine.take();
    }).join();
}
