// What route.h needs of a program, through the runtime API.
#pragma once

#include "../../programs/routes/route.h"

void start() { MUST(cudaFree(nullptr)); }

Step take_plain(size_t bytes) {
    void *block;
    TRY(bytes, cudaMalloc(&block, bytes));
    later([=] { MUST(cudaFree(block)); });
    return {0, bytes};
}

__global__ void mark(int *word) { *word = 0x600d; }

void use_plain(size_t bytes) {
    cudaGetLastError();
    int *block, last = 0;
    MUST(cudaMalloc(&block, bytes));
    mark<<<1, 1>>>(block + bytes / 4 - 1);
    MUST(cudaGetLastError());
    MUST(cudaMemcpy(&last, block + bytes / 4 - 1, 4, cudaMemcpyDeviceToHost));
    MUST(last != 0x600d);
    MUST(cudaFree(block));
}
