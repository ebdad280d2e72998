// A route whose kernel launches another, which costs a context about 100 MiB for good. The whole
// program is one module, so this cannot be among runtime_routes.cu.

#include "runtime_blocks.h"

__global__ void parent() { mark<<<1, 1>>>(nullptr); }

static Step launch_when_full(int index) {
    if (index == 0) return take_plain(1504 * MiB);
    if (index > 1) return take_plain(32 * MiB);
    cudaFuncAttributes attributes;
    TRY(BLOCK, cudaFuncGetAttributes(&attributes, parent));
    return {0, BLOCK};
}

int main() { drive({"launch-when-full", launch_when_full}); }
