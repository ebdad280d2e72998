// A library that is linked to the driver and opened with RTLD_LOCAL, as Python opens extensions.
// The driver is then in this library's scope, but not in the program's or the preload's.

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>

void *plugin_linked(void) { return cuMemAlloc; }

void *plugin_default(void) {
    // Not a tail call: dlsym takes its scope from the return address.
    void *volatile function = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
    return function;
}

void *plugin_next(void) {
    void *volatile function = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    return function;
}
