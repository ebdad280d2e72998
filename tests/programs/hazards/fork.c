// Forks while other threads allocate. The driver is unusable in a child, which must not hang.
#include "hazard.h"
#include <sys/wait.h>

static int stop;

static void *churn(void *context) {
    OK(cuCtxSetCurrent((CUcontext)context));
    for (size_t round = 0; !__atomic_load_n(&stop, __ATOMIC_SEQ_CST); round++) {
        CUdeviceptr block;
        void *host;
        OK(cuMemAlloc(&block, (size_t)256 << round % 16));
        OK(cuMemAllocHost(&host, (size_t)256 << round % 12));
        OK(cuMemFreeHost(host));
        OK(cuMemFree(block));
    }
    return NULL;
}

int main(void) {
    CUcontext context = start(0);
    CUdeviceptr kept = filled(1000, 7), block;
    char *pinned;
    pthread_t threads[3];
    OK(cuMemAllocHost((void **)&pinned, 1000));
    for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, churn, context));
    for (int round = 0; round < 30; round++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            EQUAL(cuMemAlloc(&block, 1000), CUDA_ERROR_NOT_INITIALIZED);
            EQUAL(cuMemFree(kept), CUDA_ERROR_NOT_INITIALIZED);
            exit(0);
        }
        EQUAL(waitpid(child, &status, 0), child);
        EQUAL(status, 0);
        // The device must still see the pages that the parent writes to.
        memset(pinned, round, 1000);
        OK(cuMemcpyHtoD(kept, pinned, 1000));
        EQUAL(content(kept, 1000), round);
    }
    set_flag(&stop);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    OK(cuMemFree(kept));
}
