// A driver with only the oldest calls, whose one context was made by a route that nobody can hook.
// Built with -DDRIVER it is that driver. Otherwise it is a program that fills the driver's card.
#include <stddef.h>

#define MIB ((size_t)1 << 20)

#ifdef DRIVER
static size_t next = 4096 * MIB;

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceTotalMem_v2(size_t *total, int device) { return *total = 1024 * MIB, device; }
int cuCtxGetCurrent(void **context) { return *context = &next, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuMemAlloc_v2(size_t *block, size_t size) { return *block = next, next += size, 0; }
int cuMemFree_v2(size_t block) { return block == 0; }
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *driver = dlopen(arguments[count - 1], RTLD_NOW);
    int (*allocate)(size_t *, size_t) = dlsym(driver, "cuMemAlloc_v2");
    int (*release)(size_t) = dlsym(driver, "cuMemFree_v2");
    size_t blocks[16], taken = 0;
    int code = 0;
    while (taken < 16 && (code = allocate(&blocks[taken], 64 * MIB)) == 0) taken++;
    int freed = taken ? release(blocks[0]) : -1;
    int again = allocate(&blocks[0], 64 * MIB);
    printf("taken=%zu code=%d freed=%d again=%d vmm=%d\n", taken, code, freed, again,
           dlsym(driver, "cuMemCreate") != NULL);
    fflush(stdout);
    getchar();
}
#endif
