// Makes the mistakes that the simulated driver exists to catch. The last, which its argument
// chooses, loses the device.
#include "level_zero.h"

#define READ_WRITE ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE

int main(int count, char **arguments) {
    ze_physical_mem_desc_t desc = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 2 * MIB + 1};
    ze_physical_mem_handle_t physical;
    char *range, byte;
    EXPECT(count == 2);
    start();
    EXPECT(zePhysicalMemCreate(context, device, &desc, &physical) == ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
    desc.size = 2 * MIB;
    OK(zePhysicalMemCreate(context, device, &desc, &physical));
    OK(zeVirtualMemReserve(context, NULL, 4 * MIB, (void **)&range));
    EXPECT(zeVirtualMemMap(context, range + 64 * KIB, 2 * MIB, physical, 0, READ_WRITE) == ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
    EXPECT(zeVirtualMemMap(context, range + 4 * MIB, 2 * MIB, physical, 0, READ_WRITE));
    OK(zeVirtualMemMap(context, range, 2 * MIB, physical, 0, READ_WRITE));
    EXPECT(zeVirtualMemMap(context, range + 2 * MIB, 2 * MIB, physical, 0, READ_WRITE));
    EXPECT(zePhysicalMemDestroy(context, physical) == ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
    EXPECT(zeVirtualMemUnmap(context, range, 4 * MIB));

    ze_command_list_handle_t list = immediate_list(ASYNCHRONOUS), stale = immediate_list(ASYNCHRONOUS);
    ze_event_handle_t gate = new_event(0);
    char *plain = device_memory(100), *target = range;
    OK(zeCommandListDestroy(stale));
    EXPECT(zeCommandListAppendMemoryCopy(stale, plain, &byte, 1, NULL, 0, NULL));
    OK(zeCommandListAppendMemoryCopy(list, plain, &byte, 1, NULL, 1, &gate));
    EXPECT(zeMemFree(context, plain) == ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
    EXPECT(zeContextDestroy(context) == ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
    OK(zeEventHostSignal(gate));

    if (strcmp(arguments[1], "unmapped") == 0) target = range + 2 * MIB;
    if (strcmp(arguments[1], "overrun") == 0) target = plain + 99;
    if (strcmp(arguments[1], "read-only") == 0)
        OK(zeVirtualMemSetAccessAttribute(context, range, 2 * MIB, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY));
    OK(zeCommandListAppendMemoryCopy(list, target, "x", 2, NULL, 0, NULL));
    EXPECT(zeCommandListHostSynchronize(list, UINT64_MAX) == ZE_RESULT_ERROR_DEVICE_LOST);
}
