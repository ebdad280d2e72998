// Makes one large pageable copy in each of several situations, checks its bytes, and prints whether
// it reached the simulated driver whole or in parts. It then waits for a line.
#include "level_zero.h"

#define SIZE (6 * MIB + 77)

static char *memory;

static void upload(const char *situation, ze_command_list_handle_t list, ze_event_handle_t signal,
                   ze_event_handle_t wait) {
    static uint64_t seed;
    uint64_t before = calls("zeCommandListAppendMemoryCopy");
    OK(zeCommandListAppendMemoryCopy(list, memory, pattern(SIZE, ++seed), SIZE, signal, !!wait, &wait));
    printf("%s: %s\n", situation, calls("zeCommandListAppendMemoryCopy") - before > 1 ? "parts" : "whole");
}

// In small pieces, which are never staged.
static void expect_bytes(uint64_t seed) {
    char *bytes = pattern(SIZE, seed);
    for (size_t at = 0; at < SIZE; at += MIB) EXPECT(holds(memory + at, bytes + at, SIZE - at < MIB ? SIZE - at : MIB));
    free(bytes);
}

int main(void) {
    start();
    memory = device_memory(SIZE);
    ze_command_list_handle_t list = immediate_list(ASYNCHRONOUS), recording;
    ze_event_handle_t done = new_event(0), gate = new_event(0);

    upload("idle list", list, done, NULL);
    OK(zeEventQueryStatus(done));
    expect_bytes(1);
    upload("signalled event", immediate_list(SYNCHRONOUS), NULL, done);
    expect_bytes(2);
    upload("timestamps", list, new_event(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP), NULL);
    upload("unsignalled event", list, NULL, gate);
    upload("busy list", list, NULL, NULL);
    expect_bytes(3);
    OK(zeEventHostSignal(gate));
    expect_bytes(5);

    OK(zeCommandListCreate(context, device, &(ze_command_list_desc_t){ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC}, &recording));
    upload("recording list", recording, NULL, NULL);
    ze_result_t (*begin_capture)(ze_command_list_handle_t, void *);
    OK(zeDriverGetExtensionFunctionAddress(driver, "zeCommandListBeginGraphCaptureExp", (void **)&begin_capture));
    OK(begin_capture(recording = immediate_list(ASYNCHRONOUS), NULL));
    upload("graph capture", recording, NULL, NULL);
    expect_bytes(5);

    fail("zeCommandListAppendMemoryCopy@2");
    upload("a failing part", list, NULL, NULL);
    expect_bytes(8);
    EXPECT(holds(memory, pattern(SIZE, 8), SIZE));
    printf("host allocations: %lu\n", calls("zeMemAllocHost"));
    getchar();
}
