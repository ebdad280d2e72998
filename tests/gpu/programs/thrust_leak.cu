// Sorts with Thrust and makes a cuBLAS handle. Unless it has an argument, it leaks two blocks.
#include <cublas_v2.h>
#include <thrust/device_malloc.h>
#include <thrust/device_free.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

int main(int argc, char **) {
    cublasHandle_t handle;
    if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) return 1;
    thrust::device_vector<int> numbers(1 << 20, 7);
    thrust::sort(numbers.begin(), numbers.end());
    float *plain;
    if (cudaMalloc(&plain, 300003) != cudaSuccess) return 1;  // site: runtime
    auto typed = thrust::device_malloc<int>(100001);          // site: thrust
    if (argc > 1) {
        cudaFree(plain);
        thrust::device_free(typed);
    }
}
