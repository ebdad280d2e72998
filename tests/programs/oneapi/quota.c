// quota ROUTE [tiles]: takes memory by one route, 16 MiB at a time, until it is refused or has
// 512 MiB. It then waits for a line or the end of its input, frees all, and takes half as much again.
#include "level_zero.h"

#define STEP (16 * MIB)
#define MOST 32

ze_result_t zesInit(uint32_t);
ze_result_t zesDriverGet(uint32_t *, zes_driver_handle_t *);
ze_result_t zesDeviceGet(zes_driver_handle_t, uint32_t *, zes_device_handle_t *);

static const char *route;
static int is(const char *name) { return strcmp(route, name) == 0; }

static ze_result_t take(void **out) {
    ze_physical_mem_desc_t physical = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = STEP};
    ze_image_desc_t image = {ZE_STRUCTURE_TYPE_IMAGE_DESC, .type = ZE_IMAGE_TYPE_2D,
                             .format.layout = ZE_IMAGE_FORMAT_LAYOUT_32, .width = 2048, .height = 2048};
    ze_external_memory_export_desc_t exported = {ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC, NULL,
                                                 ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF};
    ze_device_mem_alloc_desc_t desc = on_device;
    if (is("exported")) desc.pNext = &exported;
    if (is("host")) return zeMemAllocHost(context, &on_host, STEP, 0, out);
    if (is("shared")) return zeMemAllocShared(context, &desc, &on_host, STEP, 0, device, out);
    if (is("physical")) return zePhysicalMemCreate(context, device, &physical, (void *)out);
    if (is("image")) return zeImageCreate(context, device, &image, (void *)out);
    return zeMemAllocDevice(context, &desc, STEP, 0, device, out);
}

static ze_result_t give_back(void *taken) {
    if (is("physical")) return zePhysicalMemDestroy(context, taken);
    if (is("image")) return zeImageDestroy(taken);
    return zeMemFree(context, taken);
}

// In MiB: the device's own figures, and the management interface's for the card of that number.
static void print_sizes(const char *label, uint32_t card) {
    struct { uint32_t stype; void *next; uint64_t size; } usable = {0x20041};
    ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, &usable};
    ze_device_memory_properties_t memory = {ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
    uint32_t one = 1, cards = 8, count = 8;
    OK(zeDeviceGetProperties(device, &properties));
    OK(zeDeviceGetMemoryProperties(device, &one, &memory));

    zes_driver_handle_t manager;
    zes_device_handle_t managed[8];
    zes_mem_handle_t modules[8];
    size_t size = 0, free = 0, physical = 0;
    if (zesInit(0) || zesDriverGet(&one, &manager) || zesDeviceGet(manager, &cards, managed) ||
        zesDeviceEnumMemoryModules(managed[card], &count, modules))
        count = 0;
    for (uint32_t index = 0; index < count; index++) {
        zes_mem_state_t state = {ZES_STRUCTURE_TYPE_MEM_STATE};
        zes_mem_properties_t module = {ZES_STRUCTURE_TYPE_MEM_PROPERTIES};
        zesMemoryGetState(modules[index], &state);
        zesMemoryGetProperties(modules[index], &module);
        size += state.size, free += state.free, physical += module.physicalSize;
    }
    printf("%s total=%zu largest=%zu usable=%zu sysman_size=%zu sysman_physical=%zu sysman_free=%zu\n",
           label, memory.totalSize / MIB, properties.maxMemAllocSize / MIB, usable.size / MIB,
           size / MIB, physical / MIB, free / MIB);
}

int main(int count, char **arguments) {
    void *taken[MOST];
    ze_device_handle_t tiles[2];
    uint32_t card = count > 2, tile_count = 2;
    ze_result_t result = ZE_RESULT_SUCCESS;
    int held = 0;
    route = arguments[1];
    start();
    if (card) OK(zeDeviceGetSubDevices(devices[card], &tile_count, tiles));
    if (card) device = tiles[0];
    print_sizes("sizes", card);
    for (; held < MOST; held++) {
        if (card) device = tiles[held % 2];
        if ((result = take(&taken[held]))) break;
    }
    printf("refused status=%#x taken=%zu\n", result, held * STEP / MIB);
    print_sizes("full", card);
    getchar();
    for (int index = 0; index < held; index++) OK(give_back(taken[index]));
    print_sizes("freed", card);
    // Idle memory must make way for memory of another sort and size.
    void *large;
    if (held) OK(zeMemAllocShared(context, &on_device, &on_host, held * STEP / 2, 0, device, &large));
    if (held) OK(zeMemFree(context, large));
}
