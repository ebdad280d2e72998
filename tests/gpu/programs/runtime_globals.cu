// A module with 1 GiB of globals, which the runtime loads on first use. Part of runtime_routes.cu.

__device__ char ballast[1 << 30];

__global__ void touch(int index) { ballast[index] = 1; }

cudaError_t launch_with_globals() {
    touch<<<1, 1>>>(0);
    return cudaGetLastError();
}

cudaError_t query_with_globals() {
    int blocks;
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, touch, 32, 0);
}

cudaError_t copy_to_globals() { return cudaMemcpyToSymbol(ballast, "x", 1); }
