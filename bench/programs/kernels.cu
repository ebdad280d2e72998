// Workloads that run code on the device: two Thrust programs and an empty kernel.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

#include "workload.h"

// A permutation of the numbers below `count`, which is a power of two.
struct Shuffle {
    unsigned count;
    __host__ __device__ int operator()(size_t index) const { return (index * 2654435761u) & (count - 1); }
};

static double sort_and_reduce() {
    const unsigned count = 1 << 20;
    return time_warm([=] {
        thrust::device_vector<int> keys(count);
        thrust::tabulate(keys.begin(), keys.end(), Shuffle{count});
        thrust::sort(keys.begin(), keys.end());
        require(thrust::reduce(keys.begin(), keys.end(), 0L) == count * (count - 1L) / 2, "the sum");
    });
}

// Uploads 256 MiB of keys from a std::vector, sorts them and brings them back.
static double pipeline() {
    const unsigned count = 1 << 26;
    static std::vector<int> input, sorted(count);
    for (size_t index = input.size(); index < count; index++) input.push_back(Shuffle{count}(index));
    for (size_t index = 0; index < count; index += 1021) sorted[index] = -1;
    const double time = time_once([] {
        thrust::device_vector<int> keys(input.data(), input.data() + input.size());
        thrust::sort(keys.begin(), keys.end());
        thrust::copy(keys.begin(), keys.end(), sorted.data());
    });
    for (size_t index = 0; index < count; index += 1021) require(sorted[index] == int(index), "the order");
    return time;
}

__global__ void nothing() {}

// What a launch costs the calling thread. The bursts are too short to fill the driver's queue.
static double launch() {
    const int burst = 200;
    std::vector<double> times;
    for (int count = 0; count < 15; count++) {
        times.push_back(time_once([] {
            for (int call = 0; call < burst; call++) nothing<<<1, 1>>>();
        }));
        CHECK(cudaGetLastError());
        CHECK(cudaDeviceSynchronize());
    }
    return median(times) / burst;
}

int main() {
    return serve({{"thrust_sort", sort_and_reduce}, {"thrust_pipeline", pipeline}, {"launch", launch}});
}
