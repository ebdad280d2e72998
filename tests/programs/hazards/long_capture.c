// A capture in the strictest mode stays open while idle memory of every kind ages and goes back.
#include "hazard.h"

int main(void) {
    CUstream stream;
    CUgraph graph;
    CUdeviceptr block;
    void *host;
    start(0);
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    OK(cuMemFree(filled(4 * MIB, 7)));
    OK(cuMemAllocHost(&host, 4 * MIB));
    OK(cuMemFreeHost(host));
    OK(cuMemAllocAsync(&block, 4 * MIB, stream));
    OK(cuMemFreeAsync(block, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    sleep(7);
    OK(cuStreamEndCapture(stream, &graph));
}
