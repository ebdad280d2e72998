// The simulator fails each call that grows a pool, one at a time. An allocation then fails cleanly
// or still works, and in the end no byte of the quota is lost.
#include "hazard.h"

int main(void) {
    const char *calls[] = {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess",
                           "cuMemHostRegister"};
    CUcontext context;
    start(0);
    size_t room = free_memory();
    for (int call = 0; call < 5; call++) {
        for (int code = CUDA_ERROR_OUT_OF_MEMORY; code <= CUDA_ERROR_UNKNOWN; code += 997) {
            char rule[64];
            CUdeviceptr block;
            void *host;
            OK(cuCtxCreate(&context, NULL, 0, 0));
            long long before = driver_calls(calls[call]);
            snprintf(rule, sizeof rule, "%s=%d", calls[call], code);
            inject(rule);
            CUresult device = cuMemAlloc(&block, 6 * MIB), pinned = cuMemAllocHost(&host, 3 * MIB);
            inject("");
            CHECK(driver_calls(calls[call]) > before);
            CHECK(device == CUDA_SUCCESS || (int)device == code);
            CHECK(pinned == CUDA_SUCCESS || (int)pinned == code);
            if (!device) OK(cuMemsetD8(block, 1, 6 * MIB));
            if (!device) OK(cuMemFree(block));
            if (!pinned) OK(cuMemFreeHost(memset(host, 1, 3 * MIB)));
            EQUAL(content(filled(6 * MIB, 7), 6 * MIB), 7);
            OK(cuCtxDestroy(context));
            EQUAL(free_memory(), room);
        }
    }
}
