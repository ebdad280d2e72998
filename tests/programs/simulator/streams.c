// The simulator's streams are really asynchronous, and keep CUDA's order.
#include "hazards/hazard.h"

int main(void) {
    CUstream held, blocking, loose;
    CUevent event;
    CUgraph graph;
    CUgraphExec executable;
    int go = 0;
    char *pinned, pageable[4] = {5, 5, 5, 5};
    start(0);
    CUdeviceptr block = filled(4, 0), temporary;
    OK(cuMemAllocHost((void **)&pinned, 4));
    OK(cuStreamCreate(&held, CU_STREAM_DEFAULT));
    OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    OK(cuStreamCreate(&loose, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0));

    OK(cuLaunchHostFunc(held, wait_for_flag, &go));
    OK(cuMemcpyHtoDAsync(block, pageable, 4, held));
    memset(pageable, 9, 4);
    OK(cuEventRecord(event, held));
    OK(cuStreamQuery(blocking));
    OK(cuMemsetD8(block + 1, 6, 1));
    EQUAL(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    OK(cuStreamQuery(blocking));
    OK(cuMemcpyDtoHAsync(pinned, block, 4, loose));
    OK(cuStreamSynchronize(loose));
    CHECK(!memcmp(pinned, "\0\0\0\0", 4));
    OK(cuStreamWaitEvent(loose, event, 0));
    EQUAL(cuStreamQuery(loose), CUDA_ERROR_NOT_READY);
    OK(cuMemcpyDtoHAsync(pinned, block, 4, blocking));
    set_flag(&go);
    OK(cuStreamSynchronize(blocking));
    CHECK(!memcmp(pinned, "\5\6\5\5", 4));

    OK(cuStreamBeginCapture(loose, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&temporary, 4, loose));
    OK(cuMemsetD8Async(temporary, 8, 4, loose));
    OK(cuMemcpyDtoDAsync(block, temporary, 4, loose));
    OK(cuMemFreeAsync(temporary, loose));
    OK(cuStreamEndCapture(loose, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuCtxSynchronize());
    EQUAL(content(block, 1), 5);
    OK(cuGraphLaunch(executable, loose));
    OK(cuStreamSynchronize(loose));
    EQUAL(content(block, 4), 8);
}
