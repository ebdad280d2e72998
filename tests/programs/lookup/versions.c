// For each name in its arguments, and each CUDA version and stream flag, prints what
// cuGetProcAddress answers: its status, the function's symbol, and the library that it lies in.

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    const int versions[] = {2000, 3020, 4000, 7000, 10020, 11000, 11030, 11040, 12000, 12050, 13000, 99000};
    for (int name = 1; name < argc; name++)
        for (size_t index = 0; index < sizeof versions / sizeof *versions; index++)
            for (int flags = 0; flags < 3; flags++) {
                void *function = NULL;
                CUdriverProcAddressQueryResult found = 99;
                int code = cuGetProcAddress(argv[name], &function, versions[index], flags, &found);
                Dl_info place = {.dli_fname = "nowhere", .dli_sname = "nothing"};
                if (function) dladdr(function, &place);
                printf("%s %d %d: %d %d %s %s\n", argv[name], versions[index], flags, code, found,
                       place.dli_sname ? place.dli_sname : "unnamed", basename(place.dli_fname));
            }
}
