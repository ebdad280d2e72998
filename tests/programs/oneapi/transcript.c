// Prints what a Level Zero program can observe of its memory. The output must be the same with and
// without the preload. It needs no kernels, and runs on a real card as on the simulated driver.
// With the argument `misuse` it also makes mistakes, which only the simulated driver surely survives.
#include <pthread.h>
#include <unistd.h>

#include "level_zero.h"

#define SHOW(call) printf("  %s: %#x\n", #call, (unsigned)(call))

static const char *self;

static uint64_t id_of(const void *address) {
    ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    OK(zeMemGetAllocProperties(context, address, &properties, NULL));
    return properties.id;
}

static void describe(const char *what, const char *start, size_t offset) {
    ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    ze_device_handle_t owner = NULL;
    void *base = NULL;
    size_t size = 0;
    OK(zeMemGetAllocProperties(context, start + offset, &properties, &owner));
    ze_result_t ranged = zeMemGetAddressRange(context, start + offset, &base, &size);
    printf("  %s +%zu: type %d, on the device %d, range %#x, from its start %d, size %zu\n", what,
           offset, properties.type, owner == device, ranged, base == start, size);
}

static void allocations(void) {
    const size_t sizes[] = {1, 1000, 64 * KIB, MIB + 1, 3 * MIB + 5};
    const size_t alignments[] = {0, 64, 4 * KIB, 2 * MIB, 4 * MIB};
    for (int index = 0; index < 5 * 5; index++) {
        size_t size = sizes[index / 5], alignment = alignments[index % 5];
        char *memory[3] = {0}, *bytes = pattern(size, index);
        const char *names[] = {"device", "host", "shared"};
        ze_result_t results[] = {
            zeMemAllocDevice(context, &on_device, size, alignment, device, (void **)&memory[0]),
            zeMemAllocHost(context, &on_host, size, alignment, (void **)&memory[1]),
            zeMemAllocShared(context, &on_device, &on_host, size, alignment, device, (void **)&memory[2]),
        };
        for (int kind = 0; kind < 3; kind++) {
            printf("%s memory of %zu aligned to %zu: %#x\n", names[kind], size, alignment, results[kind]);
            if (results[kind]) continue;
            copy(memory[kind], bytes, size);
            printf("  aligned %d, read back %d\n", !alignment || (size_t)memory[kind] % alignment == 0,
                   holds(memory[kind], bytes, size));
            describe("last byte", memory[kind], size - 1);
            SHOW(zeContextMakeMemoryResident(context, device, memory[kind], size));
            SHOW(zeMemFree(context, memory[kind]));
        }
        free(bytes);
    }
    describe("pageable", pattern(8, 0), 0);
}

static void errors(void) {
    void *memory;
    puts("errors");
    SHOW(zeMemAllocDevice(context, &on_device, 0, 0, device, &memory));
    SHOW(zeMemAllocHost(context, &on_host, 0, 0, &memory));
    SHOW(zeMemAllocDevice(context, &on_device, 64, 3, device, &memory));
    SHOW(zeMemAllocHost(context, &on_host, 64, 3, &memory));
    SHOW(zeMemAllocDevice(context, &on_device, SIZE_MAX, 0, device, &memory));
    SHOW(zeMemAllocHost(context, &on_host, SIZE_MAX, 0, &memory));
    SHOW(zeMemAllocShared(context, &on_device, &on_host, SIZE_MAX, 0, device, &memory));
    SHOW(zeMemAllocDevice(context, &on_device, 64, 0, device, NULL));
    SHOW(zeMemAllocDevice(context, NULL, 64, 0, device, &memory));
    SHOW(zeMemAllocDevice(context, &on_device, 64, 0, NULL, &memory));
    SHOW(zeMemAllocDevice(NULL, &on_device, 64, 0, device, &memory));
    SHOW(zeMemFree(context, NULL));
}

static void neighbours(void) {
    char *first = device_memory(1000), *second = device_memory(1000), *bytes = pattern(1000, 1);
    uint64_t id = id_of(first);
    printf("ids: steady %d, distinct %d\n", id == id_of(first + 999), id != id_of(second));
    copy(second, bytes, 1000);
    SHOW(zeContextEvictMemory(context, device, first, 1000));
    SHOW(zeMemFree(context, first));
    first = device_memory(1000);
    printf("  fresh %d, neighbour intact %d\n", id != id_of(first), holds(second, bytes, 1000));
}

static void large_copies(void) {
    size_t size = 9 * MIB + 13;
    char *memory = device_memory(size + 1) + 1, *seen = calloc(size, 1);
    char *early = pattern(size, 2), *late = pattern(size, 3);
    ze_command_list_handle_t list = immediate_list(ASYNCHRONOUS);
    ze_event_handle_t gate = new_event(0), up = new_event(0), down = new_event(0);

    OK(zeCommandListAppendMemoryCopy(list, memory, early, size, up, 0, NULL));
    OK(zeCommandListAppendMemoryCopy(list, seen, memory, size, down, 1, &up));
    OK(zeEventHostSynchronize(down, UINT64_MAX));
    printf("a large copy up and down: %d\n", memcmp(seen, early, size) == 0);

    OK(zeEventHostReset(up));
    OK(zeCommandListAppendMemoryCopy(list, memory, seen, size, up, 1, &gate));
    printf("a copy that waits for an event: %#x\n", zeEventQueryStatus(up));
    memcpy(seen, late, size);
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(up, UINT64_MAX));
    printf("  takes its bytes when it runs: %d\n", holds(memory, late, size));
    OK(zeCommandListDestroy(list));
}

static void *open_later(void *gate) {
    usleep(50000);
    OK(zeEventHostSignal(gate));
    return NULL;
}

static void free_policies(void) {
    for (uint32_t policy = BLOCKING; policy <= DEFERRING; policy++) {
        char *memory = device_memory(3 * MIB), *seen = host_memory(MIB), *bytes = pattern(MIB, 4);
        ze_command_list_handle_t list = immediate_list(ASYNCHRONOUS);
        ze_event_handle_t gate = new_event(0), done = new_event(0);
        pthread_t opener;
        copy(memory, bytes, MIB);
        OK(zeCommandListAppendMemoryCopy(list, seen, memory, MIB, done, 1, &gate));
        if (policy == BLOCKING) pthread_create(&opener, NULL, open_later, gate);
        printf("a free with policy %u while in use: %#x\n", policy, free_with(policy, memory));
        SHOW(zeEventQueryStatus(done));
        copy(device_memory(3 * MIB), pattern(MIB, 5), MIB);
        if (policy == BLOCKING) pthread_join(opener, NULL);
        OK(zeEventHostSignal(gate));
        OK(zeEventHostSynchronize(done, UINT64_MAX));
        printf("  the pending copy read the old bytes: %d\n", memcmp(seen, bytes, MIB) == 0);
        OK(zeCommandListDestroy(list));
    }
}

// The other process: checks the bytes that it is given, and writes others.
static int import(const char *hex, size_t size) {
    ze_ipc_mem_handle_t handle;
    char *memory;
    for (size_t at = 0; at < sizeof handle; at++) sscanf(hex + 2 * at, "%2hhx", &handle.data[at]);
    ze_result_t opened = zeMemOpenIpcHandle(context, device, handle, 0, (void **)&memory);
    printf("  opened in another process: %#x\n", opened);
    if (opened) return 0;
    describe("imported", memory, size - 1);
    printf("  has the bytes: %d\n", holds(memory, pattern(size, 6), size));
    copy(memory, pattern(size, 7), size);
    SHOW(zeMemCloseIpcHandle(context, memory));
    return 0;
}

static void sharing(char *memory, size_t size) {
    ze_ipc_mem_handle_t handle = {0};
    char command[4096];
    copy(memory, pattern(size, 6), size);
    printf("sharing %zu bytes: %#x\n", size, zeMemGetIpcHandle(context, memory, &handle));
    int length = snprintf(command, sizeof command, "'%s' import %zu ", self, size);
    for (size_t at = 0; at < sizeof handle; at++) length += sprintf(command + length, "%02hhx", handle.data[at]);
    EXPECT(system(command) == 0);
    printf("  its writes arrive: %d\n", holds(memory, pattern(size, 7), size));
    SHOW(zeMemPutIpcHandle(context, handle));
    SHOW(zeMemFree(context, memory));
}

static void mappings_and_images(void) {
    ze_physical_mem_desc_t desc = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 4 * MIB};
    ze_physical_mem_handle_t physical;
    char *range, *bytes = pattern(4 * MIB, 8);
    puts("the program's own mapping");
    OK(zeVirtualMemReserve(context, NULL, 4 * MIB, (void **)&range));
    OK(zePhysicalMemCreate(context, device, &desc, &physical));
    OK(zeVirtualMemMap(context, range, 4 * MIB, physical, 0, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE));
    OK(zeContextMakeMemoryResident(context, device, range, 4 * MIB));
    copy(range, bytes, 4 * MIB);
    SHOW(holds(range, bytes, 4 * MIB));
    SHOW(zeVirtualMemUnmap(context, range, 4 * MIB));
    SHOW(zePhysicalMemDestroy(context, physical));
    SHOW(zeVirtualMemFree(context, range, 4 * MIB));

    ze_image_desc_t picture = {ZE_STRUCTURE_TYPE_IMAGE_DESC, .type = ZE_IMAGE_TYPE_2D,
                               .format.layout = ZE_IMAGE_FORMAT_LAYOUT_32, .width = 640, .height = 480};
    ze_image_handle_t image;
    ze_result_t created = zeImageCreate(context, device, &picture, &image);
    printf("an image: %#x\n", created);
    if (!created) SHOW(zeImageDestroy(image));
}

static void sub_devices(void) {
    ze_device_handle_t tiles[8];
    uint32_t count = 8;
    OK(zeDeviceGetSubDevices(devices[device_count - 1], &count, tiles));
    printf("%u sub-devices\n", count);
    for (uint32_t tile = 0; tile < count; tile++) {
        device = tiles[tile];
        char *memory = device_memory(1000), *bytes = pattern(1000, tile);
        copy(memory, bytes, 1000);
        describe("on a tile", memory, 1);
        SHOW(holds(memory, bytes, 1000));
    }
    device = devices[0];
}

static void misuse(void) {
    char *memory = device_memory(1000), *kept = device_memory(2 * MIB);
    ze_ipc_mem_handle_t handle;
    puts("misuse");
    describe("past the end", memory, 1000);
    SHOW(zeMemFree(context, memory + 512));
    SHOW(zeMemFree(NULL, memory));
    SHOW(zeMemCloseIpcHandle(context, memory));
    SHOW(zeContextMakeMemoryResident(context, device, memory, 1001));
    SHOW(zeContextEvictMemory(context, device, memory, 1001));
    SHOW(zeVirtualMemUnmap(context, kept, 2 * MIB));
    SHOW(zeVirtualMemFree(context, kept, 2 * MIB));
    SHOW(zeVirtualMemSetAccessAttribute(context, kept, 2 * MIB, ZE_MEMORY_ACCESS_ATTRIBUTE_NONE));
    SHOW(free_with(8, memory));
    SHOW(zeMemFree(context, memory));
    SHOW(zeMemFree(context, memory));
    SHOW(free_with(DEFERRING, memory));
    SHOW(zeMemGetIpcHandle(context, memory, &handle));
    describe("freed", memory, 0);
    SHOW(zeContextDestroy(context));
    new_context();
    describe("of a destroyed context", kept, 0);
}

int main(int count, char **arguments) {
    self = arguments[0];
    start();
    if (count == 4) return import(arguments[3], strtoul(arguments[2], NULL, 10));
    allocations();
    errors();
    neighbours();
    large_copies();
    free_policies();
    sharing(device_memory(3000), 3000);
    sharing(device_memory(3 * MIB + 1), 3 * MIB + 1);
    sharing(host_memory(5000), 5000);
    mappings_and_images();
    sub_devices();
    if (count == 2) misuse();
    SHOW(zeContextDestroy(context));
    new_context();
    neighbours();
    puts("end");
}
