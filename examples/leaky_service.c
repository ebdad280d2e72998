// A service that leaks GPU memory on one error path. docs/leaks.md finds and mends it.
//
//     cc -g examples/leaky_service.c -o leaky_service -ldl
//     vramkeeper run --leaks --quota 2GiB -- ./leaky_service [REQUESTS]
//
// It declares the few driver calls that it uses, so it builds without the CUDA toolkit. Without a
// GPU, add --simulate.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long long DevicePointer;
static int (*cuMemAlloc)(DevicePointer *, size_t);
static int (*cuMemFree)(DevicePointer);

static void check(int error, const char *what) {
    if (error == 0) return;
    fprintf(stderr, "%s failed with CUDA error %d\n", what, error);
    exit(1);
}

static void open_gpu(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
    if (!driver) {
        fprintf(stderr, "%s\nWithout a GPU, use: vramkeeper run --simulate\n", dlerror());
        exit(1);
    }
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*make_current)(void *) = dlsym(driver, "cuCtxSetCurrent");
    cuMemAlloc = dlsym(driver, "cuMemAlloc_v2");
    cuMemFree = dlsym(driver, "cuMemFree_v2");
    check(init(0) || retain(&context, 0) || make_current(context), "opening the GPU");
}

// Fills up during the first requests and then stays level, so it is no leak.
static DevicePointer cache[8];

static void look_up_model(int model) {
    if (!cache[model]) check(cuMemAlloc(&cache[model], 16 << 20), "loading a model");
}

static int handle_request(int request) {
    DevicePointer image;
    look_up_model(request % 8);
    check(cuMemAlloc(&image, 2 << 20), "allocating an image");
    if (request % 4 == 3) {
        return -1; // A malformed request.
    }
    check(cuMemFree(image), "freeing an image");
    return 0;
}

int main(int argc, char **argv) {
    int requests = argc > 1 ? atoi(argv[1]) : 1200, rejected = 0;
    open_gpu();
    printf("serving as process %d\n", getpid());
    fflush(stdout);
    for (int request = 0; request < requests; request++) {
        rejected += handle_request(request) != 0;
        usleep(50 * 1000);
    }
    for (int model = 0; model < 8; model++) {
        if (cache[model]) check(cuMemFree(cache[model]), "freeing a model");
    }
    printf("served %d requests and rejected %d\n", requests - rejected, rejected);
}
