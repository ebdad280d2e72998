/* Prints the file that the loader chose for libcuda.so.1, and for libcuda.so. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

int main(void) {
    const char *names[] = {"libcuda.so.1", "libcuda.so"};
    for (int i = 0; i < 2; i++) {
        struct link_map *map;
        void *driver = dlopen(names[i], RTLD_NOW);
        if (!driver || dlinfo(driver, RTLD_DI_LINKMAP, &map)) return 1;
        puts(map->l_name);
    }
    return 0;
}
