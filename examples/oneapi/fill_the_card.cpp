// An ordinary SYCL program that knows nothing of vramkeeper. It checks a copy, then takes device
// memory until there is no more. It has no kernels, so any C++ compiler builds it.
//
//   fill_the_card [--leak] [--pause]
//
// --leak forgets one small array, and --pause waits for a line while the card is full.
// docs/oneapi.md shows how to build it, and how to run it with no Intel GPU.
#include <algorithm>
#include <iostream>
#include <numeric>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t MiB = 1 << 20;

static bool copies_correctly(sycl::queue &queue) {
    std::vector<int> sent(2 * MiB), received(sent.size());
    std::iota(sent.begin(), sent.end(), 1);
    int *array = sycl::malloc_device<int>(sent.size(), queue);
    if (array == nullptr) return false;
    queue.copy(sent.data(), array, sent.size()).wait();
    queue.copy(array, received.data(), sent.size()).wait();
    sycl::free(array, queue);
    return sent == received;
}

int main(int count, char **arguments) {
    auto given = [&](std::string flag) { return std::count(arguments, arguments + count, flag) > 0; };
    sycl::queue queue{sycl::gpu_selector_v};
    sycl::device device = queue.get_device();
    std::cout << device.get_info<sycl::info::device::name>() << " has "
              << device.get_info<sycl::info::device::global_mem_size>() / MiB << " MiB\n";

    if (!copies_correctly(queue)) {
        std::cerr << "8 MiB could not be copied to the device and back\n";
        return 1;
    }
    std::cout << "8 MiB came back unchanged\n";

    std::vector<void *> blocks;
    while (void *block = sycl::malloc_device(64 * MiB, queue)) blocks.push_back(block);
    std::cout << "out of memory after " << blocks.size() * 64 << " MiB" << std::endl;
    if (given("--pause")) std::cin.get();
    for (void *block : blocks) sycl::free(block, queue);

    float *totals = sycl::malloc_device<float>(250, queue);  // what --leak forgets
    if (!given("--leak")) sycl::free(totals, queue);
}
