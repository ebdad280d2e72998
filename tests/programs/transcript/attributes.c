// Pointer attributes and address ranges. A value is followed by the number of bytes written.
#include "transcript.h"

enum shape { NUMBER, OPAQUE, CONTEXT, ADDRESS, MAPPING };

static const struct {
    const char *name;
    CUpointer_attribute attribute;
    enum shape shape;
} table[] = {
#define ROW(name, shape) {#name, CU_POINTER_ATTRIBUTE_##name, shape}
    ROW(CONTEXT, CONTEXT),
    ROW(MEMORY_TYPE, NUMBER),
    ROW(DEVICE_POINTER, ADDRESS),
    ROW(HOST_POINTER, ADDRESS),
    ROW(SYNC_MEMOPS, NUMBER),
    ROW(BUFFER_ID, OPAQUE),
    ROW(IS_MANAGED, NUMBER),
    ROW(DEVICE_ORDINAL, NUMBER),
    ROW(IS_LEGACY_CUDA_IPC_CAPABLE, NUMBER),
    ROW(RANGE_START_ADDR, ADDRESS),
    ROW(RANGE_SIZE, NUMBER),
    ROW(MAPPED, NUMBER),
    ROW(ALLOWED_HANDLE_TYPES, NUMBER),
    ROW(IS_GPU_DIRECT_RDMA_CAPABLE, NUMBER),
    ROW(ACCESS_FLAGS, NUMBER),
    ROW(MEMPOOL_HANDLE, OPAQUE),
    ROW(MAPPING_SIZE, NUMBER),
    ROW(MAPPING_BASE_ADDR, MAPPING),
    ROW(MEMORY_BLOCK_ID, OPAQUE),
    ROW(IS_HW_DECOMPRESS_CAPABLE, NUMBER),
};

#define UNTOUCHED 0xA5A5A5A5A5A5A5A5ull

static int bytes_written(uint64_t value) {
    uint64_t changed = value ^ UNTOUCHED;
    return changed >> 32 ? 8 : changed >> 8 ? 4 : changed ? 1 : 0;
}

static void relate(char *text, uint64_t value, enum shape shape, struct block block) {
    int width = bytes_written(value);
    CUcontext current = NULL;
    cuCtxGetCurrent(&current);
    if (width < 8) value &= (1ull << 8 * width) - 1;
    if (!width) {
        strcpy(text, "untouched");
        return;
    }
    if (!value || shape == NUMBER) text += sprintf(text, "%llu", (unsigned long long)value);
    else if (shape == OPAQUE) text += sprintf(text, "set");
    else if (shape == CONTEXT) text += sprintf(text, HOST(value) == current ? "current" : "other");
    else if (shape == MAPPING) text += sprintf(text, value <= block.start ? "around" : "after");
    else if (value - block.start > block.size) text += sprintf(text, "elsewhere");
    else text += sprintf(text, "start+%llu", value - block.start);
    sprintf(text, "/%d", width);
}

// Leaves out lines that equal those of the last call at offset 0, unless this is one.
void describe(struct block block, size_t offset) {
    static char first[COUNT(table)][128];
    CUdeviceptr address = block.start + offset;
    size_t unknown = 0;
    char lines[COUNT(table)][128], plurals[512] = "", one[48], many[48];
    for (size_t i = 0; i < COUNT(table); i++) {
        CUpointer_attribute attribute = table[i].attribute;
        uint64_t single[2] = {UNTOUCHED}, plural[2] = {UNTOUCHED};
        void *slot = plural;
        CUresult result = cuPointerGetAttribute(single, attribute, address);
        CUresult plural_result = cuPointerGetAttributes(1, &attribute, &slot, address);
        relate(one, single[0], table[i].shape, block);
        relate(many, plural[0], table[i].shape, block);
        if (result) sprintf(one, "error %d", result);
        if (plural_result) sprintf(many, "error %d", plural_result);
        unknown += result == CUDA_ERROR_INVALID_VALUE;
        sprintf(lines[i], strcmp(one, many) ? "%s, plural %s" : "%s", one, many);
        sprintf(plurals + strlen(plurals), " %s", many);
    }
    if (unknown == COUNT(table)) say("every attribute: error 1, plural%s", plurals);
    for (size_t i = 0; i < COUNT(table) && unknown < COUNT(table); i++) {
        if (!offset || strcmp(lines[i], first[i])) say("%s: %s", table[i].name, lines[i]);
        if (!offset) strcpy(first[i], lines[i]);
    }
    CUdeviceptr base = UNTOUCHED;
    size_t size = UNTOUCHED;
    CUresult result = cuMemGetAddressRange(&base, &size, address);
    relate(one, base, ADDRESS, block);
    relate(many, size, NUMBER, block);
    say("cuMemGetAddressRange = %d: %s, %s", result, one, many);
}

static unsigned long long buffer_id(CUdeviceptr address) {
    unsigned long long id = 0;
    MUST(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address));
    return id;
}

static void survey(enum kind kind, size_t size) {
    struct block block = take(kind, size);
    const char *places[] = {"start", "interior", "last byte", "past the end"};
    size_t offsets[] = {0, 100, block.size - 1, block.size};
    for (size_t i = 0; i < COUNT(places); i++) {
        about("%s %zu, %s", kind_name(kind), size, places[i]);
        describe(block, offsets[i]);
    }
    about("%s %zu", kind_name(kind), size);
    unsigned long long id = buffer_id(block.start);
    FACT(block.start % 512);
    FACT(buffer_id(block.start + 100) == id);
    SHOW(give(block));
    about("%s %zu, freed", kind_name(kind), size);
    describe(block, 0);
    struct block next = take(kind, size);
    FACT(buffer_id(next.start) > id);
    MUST(give(next));
}

static void all_at_once(CUdeviceptr address) {
    CUpointer_attribute wanted[COUNT(table)];
    uint64_t values[COUNT(table)] = {0};
    void *slots[COUNT(table)];
    for (size_t i = 0; i < COUNT(table); i++) wanted[i] = table[i].attribute, slots[i] = &values[i];
    SHOW(cuPointerGetAttributes(COUNT(table), wanted, slots, address));
    say("memory type %d, range size %d", (int)values[1], (int)values[10]);
}

void attributes(void) {
    start();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        survey(kind, SMALL);
        survey(kind, LARGE);
    }
    about("pageable");
    static char pageable[SMALL];
    describe((struct block){.start = (uintptr_t)pageable, .size = SMALL}, 0);
    all_at_once((uintptr_t)pageable);
    about("null");
    describe((struct block){0}, 0);
    static const enum kind kinds[] = {DEVICE, PINNED, ORDERED, VIRTUAL};
    for (size_t k = 0; k < COUNT(kinds); k++) {
        enum kind kind = kinds[k];
        struct block block = take(kind, SMALL);
        about("%s, all attributes in one call", kind_name(kind));
        all_at_once(block.start);
        about("%s, no current context", kind_name(kind));
        CUcontext context;
        MUST(cuCtxPopCurrent(&context));
        describe(block, 0);
        MUST(cuCtxPushCurrent(context));
        MUST(give(block));
    }
}
