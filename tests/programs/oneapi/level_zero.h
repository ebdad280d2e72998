// What the Level Zero test programs share: a driver, a device, a context, and short calls.
#pragma once

#include <level_zero/ze_ddi.h>
#include <level_zero/zes_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

// Later than Debian 12's headers, but the loader exports them.
ze_result_t zeCommandListHostSynchronize(ze_command_list_handle_t, uint64_t);
ze_result_t zeMemPutIpcHandle(ze_context_handle_t, ze_ipc_mem_handle_t);

#define EXPECT(condition)                                                     \
    do {                                                                      \
        if (!(condition)) {                                                   \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                          \
        }                                                                     \
    } while (0)
#define OK(call) EXPECT((call) == ZE_RESULT_SUCCESS)

static ze_driver_handle_t driver;
static ze_device_handle_t devices[8], device;
static uint32_t device_count = 8;
static ze_context_handle_t context;

static const ze_device_mem_alloc_desc_t on_device = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
static const ze_host_mem_alloc_desc_t on_host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};

static inline void new_context(void) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    OK(zeContextCreate(driver, &desc, &context));
}

static inline void start(void) {
    uint32_t one = 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    OK(zeDriverGet(&one, &driver));
    OK(zeDeviceGet(driver, &device_count, devices));
    device = devices[0];
    new_context();
}

static inline char *device_memory(size_t size) {
    void *memory;
    OK(zeMemAllocDevice(context, &on_device, size, 0, device, &memory));
    return memory;
}

static inline char *host_memory(size_t size) {
    void *memory;
    OK(zeMemAllocHost(context, &on_host, size, 0, &memory));
    return memory;
}

static inline ze_result_t free_with(uint32_t policy, void *memory) {
    ze_memory_free_ext_desc_t desc = {ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, NULL, policy};
    return zeMemFreeExt(context, &desc, memory);
}
#define BLOCKING ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE
#define DEFERRING ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE

static inline ze_command_list_handle_t immediate_list(ze_command_queue_mode_t mode) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = mode};
    ze_command_list_handle_t list;
    OK(zeCommandListCreateImmediate(context, device, &desc, &list));
    return list;
}
#define SYNCHRONOUS ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS
#define ASYNCHRONOUS ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS

static inline ze_event_handle_t new_event(ze_event_pool_flags_t flags) {
    flags |= ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags, 1};
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    OK(zeEventPoolCreate(context, &pool_desc, 0, NULL, &pool));
    OK(zeEventCreate(pool, &desc, &event));
    return event;
}

static inline void copy(void *to, const void *from, size_t size) {
    ze_command_list_handle_t list = immediate_list(SYNCHRONOUS);
    OK(zeCommandListAppendMemoryCopy(list, to, from, size, NULL, 0, NULL));
    OK(zeCommandListDestroy(list));
}

// Pageable bytes in which no stretch repeats another, so that a misplaced part shows.
static inline char *pattern(size_t size, uint64_t seed) {
    uint64_t *words = malloc(size + 8);
    for (size_t index = 0; index <= size / 8; index++)
        words[index] = (index + (seed << 32) + 1) * 0x9e3779b97f4a7c15u;
    return (char *)words;
}

static inline int holds(const void *memory, const void *expected, size_t size) {
    void *seen = malloc(size);
    copy(seen, memory, size);
    int same = memcmp(seen, expected, size) == 0;
    free(seen);
    return same;
}

// These two exist on the simulated driver only.
static inline void fail(const char *faults) {
    ze_result_t (*set)(const char *);
    OK(zeDriverGetExtensionFunctionAddress(driver, "zexSimFail", (void **)&set));
    OK(set(faults));
}

static inline uint64_t calls(const char *function) {
    ze_result_t (*ask)(const char *, uint64_t *);
    uint64_t count;
    OK(zeDriverGetExtensionFunctionAddress(driver, "zexSimCalls", (void **)&ask));
    OK(ask(function, &count));
    return count;
}
