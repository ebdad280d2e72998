// Who owns a block, and what becomes of it when a context ends.
#include "transcript.h"

static const enum kind kinds[] = {DEVICE, PINNED, PORTABLE, MANAGED, REGISTERED, ORDERED, VIRTUAL};

static void take_all(struct block *blocks) {
    for (size_t k = 0; k < COUNT(kinds); k++) blocks[k] = take(kinds[k], SMALL);
}

static void survivors(struct block *blocks, const char *when) {
    for (size_t k = 0; k < COUNT(kinds); k++) {
        about("%s, %s", when, kind_name(kinds[k]));
        SHOW(known(blocks[k].start));
        SHOW(give(blocks[k]));
    }
}

static void state(void) {
    unsigned flags;
    int active;
    MUST(cuDevicePrimaryCtxGetState(0, &flags, &active));
    FACT(active);
}

static void second_context(CUcontext primary) {
    struct block blocks[COUNT(kinds)];
    CUcontext second, current;
    CUdeviceptr p;
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    take_all(blocks);
    struct block foreign[] = {take(DEVICE, LARGE), take(PINNED, LARGE)};
    MUST(cuCtxPopCurrent(&current));
    for (size_t i = 0; i < COUNT(foreign); i++) {
        about("%s of another context", kind_name(foreign[i].kind));
        CUipcMemHandle handle;
        describe(foreign[i], 0);
        SHOW(cuMemsetD8(foreign[i].start, 0, LARGE));
        SHOW(cuCtxSynchronize());
        SHOW(cuIpcGetMemHandle(&handle, foreign[i].start));
        SHOW(give(foreign[i]));
    }
    about("peers on one device");
    int can = 9;
    if (!SHOW(cuDeviceCanAccessPeer(&can, 0, 0))) FACT(can);
    SHOW(cuCtxEnablePeerAccess(primary, 0));
    SHOW(cuCtxEnablePeerAccess(second, 0));
    SHOW(cuCtxDisablePeerAccess(second));

    about("destroying");
    struct block kept = take(DEVICE, SMALL);
    MUST(cuCtxPushCurrent(second));
    SHOW(cuCtxDestroy(second));
    MUST(cuCtxGetCurrent(&current));
    FACT(current == primary);
    SHOW(cuCtxDestroy(NULL));
    survivors(blocks, "destroyed");
    about("the other context");
    SHOW(give(kept));
    if (!SHOW(cuMemAlloc(&p, SMALL))) SHOW(cuMemFree(p));
}

void contexts(void) {
    struct block blocks[COUNT(kinds)];
    CUcontext primary = start(), again;
    CUdeviceptr p;
    size_t size;
    second_context(primary);

    about("released, still retained");
    take_all(blocks);
    MUST(cuDevicePrimaryCtxRetain(&again, 0));
    SHOW(cuDevicePrimaryCtxRelease(0));
    SHOW(known(blocks[0].start));

    about("reset");
    SHOW(cuDevicePrimaryCtxReset(0));
    state();
    MUST(cuCtxGetCurrent(&again));
    FACT(again == primary);
    SHOW(known(blocks[0].start));
    SHOW(cuMemAlloc(&p, SMALL));
    SHOW(cuMemFree(blocks[0].start));
    SHOW(cuMemGetInfo(&size, &size));
    SHOW(cuCtxSynchronize());
    SHOW(cuDevicePrimaryCtxRetain(&again, 0));
    FACT(again == primary);
    MUST(cuCtxSetCurrent(again));
    survivors(blocks, "reset");

    about("released");
    struct block last = take(DEVICE, SMALL);
    for (int i = 0; i < 3; i++) {
        SHOW(cuDevicePrimaryCtxRelease(0));
        state();
        SHOW(known(last.start));
    }
    SHOW(cuMemAlloc(&p, SMALL));
}
