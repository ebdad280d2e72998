// The pitch and the extent of pitched allocations.
#include "transcript.h"

static void pitched(size_t width, size_t height, unsigned element) {
    CUdeviceptr p;
    size_t pitch = 0, size = 0;
    CUresult result = cuMemAllocPitch(&p, &pitch, width, height, element);
    about("%zu by %zu, element %u", width, height, element);
    if (result) return say("error %d", result);
    MUST(cuMemGetAddressRange(NULL, &size, p));
    say("pitch %zu, size %zu", pitch, size);
    MUST(cuMemFree(p));
}

void pitches(void) {
    static const size_t widths[] = {1,    4,    100,  511,  512,   513,     1000,
                                    1024, 1025, 4095, 4097, 65537, MIB + 1, 5 * MIB};
    start();
    for (size_t i = 0; i < COUNT(widths); i++)
        for (unsigned element = 4; element <= 16; element *= 2) pitched(widths[i], 3, element);
    static const unsigned elements[] = {0, 1, 2, 3, 12, 32};
    for (size_t i = 0; i < COUNT(elements); i++) pitched(100, 3, elements[i]);
    pitched(100, 1, 4);
    pitched(100, 100000, 4);
    pitched((size_t)1 << 31, 1, 4);
}
