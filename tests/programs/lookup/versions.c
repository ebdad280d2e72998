// Its arguments are symbols such as cuMemAlloc_v2. For the plain name of each, and for each CUDA
// version and stream flag, it prints what cuGetProcAddress answers: the status, which of the
// symbols dlsym finds at the same address, and the library that the address lies in.

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const int VERSIONS[] = {2000,  3020,  4000,  7000,  10020, 11000,
                               11030, 11040, 12000, 12050, 13000, 99000};

int main(int argc, char **argv) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *addresses[argc];
    for (int index = 1; index < argc; index++) addresses[index] = dlsym(driver, argv[index]);

    for (int asked = 1; asked < argc; asked++) {
        const char *name = strndup(argv[asked], strcspn(argv[asked], "_"));
        for (size_t turn = 0; turn < 3 * sizeof VERSIONS / sizeof *VERSIONS; turn++) {
            int version = VERSIONS[turn / 3], flags = turn % 3;
            void *function = NULL;
            CUdriverProcAddressQueryResult found = 99;
            int code = cuGetProcAddress(name, &function, version, flags, &found);
            printf("%s %d %d: %d %d", name, version, flags, code, found);
            for (int index = 1; function && index < argc; index++)
                if (addresses[index] == function) printf(" is %s", argv[index]);
            Dl_info place = {.dli_fname = "nothing"};
            if (function) dladdr(function, &place);
            printf(" in %s\n", basename(place.dli_fname));
        }
    }
}
