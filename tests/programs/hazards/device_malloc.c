// Loads modules with 64 MiB of its quota left, and prints each result.
#include "hazard.h"

static const char ptx_with_malloc[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                                      ".extern .func (.param .b64 block) malloc(.param .b64 size);\n"
                                      ".visible .entry nothing() { ret; }\n";

// Only what gives each format's size, and a table of strings.
static const struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
    char strings[8];
} fat_binary = {0xba55ed50, 1, 16, 8, "\0malloc"};

static const struct {
    uint32_t magic, version;
    const void *image, *unused;
} wrapper = {0x466243b1, 1, &fat_binary, NULL};

int main(void) {
    CUmodule module;
    CUdeviceptr block;
    start(0);
    OK(cuMemAlloc(&block, free_memory() - 64 * MIB));
    const void *images[] = {store_ptx, ptx_with_malloc, &fat_binary, &wrapper};
    for (int i = 0; i < 4; i++) printf("%d ", cuModuleLoadData(&module, images[i]));
    OK(cuMemFree(block));
    printf("%d\n", cuModuleLoadData(&module, ptx_with_malloc));
}
