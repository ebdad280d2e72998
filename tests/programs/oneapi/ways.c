// ways dlsym|tables: reaches the loader without linking to it, and asks for 64 MiB.
#include <dlfcn.h>

#include "level_zero.h"

#define FIND(name) ((__typeof__(&name))dlsym(loader, #name))

int main(int count, char **arguments) {
    void *loader = dlopen("libze_loader.so.1", RTLD_NOW), *memory;
    EXPECT(loader && count == 2);
    // The loader's tables are longer than these headers' where it is newer.
    static union { ze_global_dditable_t at; void *room[128]; } global;
    static union { ze_driver_dditable_t at; void *room[128]; } drivers;
    static union { ze_device_dditable_t at; void *room[128]; } cards;
    static union { ze_context_dditable_t at; void *room[128]; } contexts;
    static union { ze_mem_dditable_t at; void *room[128]; } mem;
    OK(FIND(zeInit)(0));
    if (strcmp(arguments[1], "tables") == 0) {
        OK(FIND(zeGetGlobalProcAddrTable)(ZE_API_VERSION_CURRENT, &global.at));
        OK(global.at.pfnInit(0));
        OK(FIND(zeGetDriverProcAddrTable)(ZE_API_VERSION_CURRENT, &drivers.at));
        OK(FIND(zeGetDeviceProcAddrTable)(ZE_API_VERSION_CURRENT, &cards.at));
        OK(FIND(zeGetContextProcAddrTable)(ZE_API_VERSION_CURRENT, &contexts.at));
        OK(FIND(zeGetMemProcAddrTable)(ZE_API_VERSION_CURRENT, &mem.at));
    } else {
        drivers.at.pfnGet = FIND(zeDriverGet);
        cards.at.pfnGet = FIND(zeDeviceGet);
        contexts.at.pfnCreate = FIND(zeContextCreate);
        mem.at.pfnAllocDevice = FIND(zeMemAllocDevice);
        mem.at.pfnFree = FIND(zeMemFree);
    }
    uint32_t one = 1;
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    OK(drivers.at.pfnGet(&one, &driver));
    OK(cards.at.pfnGet(driver, &device_count, devices));
    device = devices[0];
    OK(contexts.at.pfnCreate(driver, &desc, &context));
    OK(mem.at.pfnAllocDevice(context, &on_device, MIB, 0, device, &memory));
    OK(mem.at.pfnFree(context, memory));
    printf("%#x\n", mem.at.pfnAllocDevice(context, &on_device, 64 * MIB, 0, device, &memory));
}
