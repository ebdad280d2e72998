// Legacy IPC between this process and a child, which reads its handles from a pipe.
#include "transcript.h"
#include <fcntl.h>
#include <sys/wait.h>

#define LAZY CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

struct offer {
    CUipcMemHandle whole, interior, neighbour;
    size_t size;
};

static void import(struct offer *offer) {
    CUdeviceptr p, again, inside, other;
    CUipcMemHandle handle;
    size_t size = offer->size;
    unsigned value = 0, on = 1;
    about("importer %zu", size);
    if (!SHOW(cuIpcOpenMemHandle(&p, offer->whole, 0))) SHOW(cuIpcCloseMemHandle(p));
    SHOW(cuIpcOpenMemHandle(&p, offer->whole, 8));
    SHOW(cuIpcOpenMemHandle(NULL, offer->whole, LAZY));
    MUST(cuIpcOpenMemHandle(&p, offer->whole, LAZY));
    describe((struct block){.start = p, .size = size}, 0);
    SHOW(cuMemcpyDtoH(&value, p + size - 4, 4));
    FACT(value);
    SHOW(cuMemsetD32(p, 43, size / 4));
    SHOW(cuMemsetD8(p, 43, size + 1));
    SHOW(cuCtxSynchronize());
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    SHOW(cuIpcGetMemHandle(&handle, p));
    if (!SHOW(cuIpcOpenMemHandle(&again, offer->whole, LAZY))) {
        FACT(again == p);
        SHOW(cuIpcCloseMemHandle(again));
    }
    if (!SHOW(cuIpcOpenMemHandle(&inside, offer->interior, LAZY))) {
        FACT(inside == p);
        SHOW(cuIpcCloseMemHandle(inside));
    }
    if (!SHOW(cuIpcOpenMemHandle(&other, offer->neighbour, LAZY))) {
        SHOW(cuMemcpyDtoH(&value, other, 4));
        FACT(value);
        SHOW(cuIpcCloseMemHandle(other));
    }
    SHOW(known(p));
    SHOW(cuIpcCloseMemHandle(p));
    SHOW(known(p));
    SHOW(cuIpcCloseMemHandle(p));
    about("importer %zu, closing an interior pointer", size);
    MUST(cuIpcOpenMemHandle(&p, offer->whole, LAZY));
    SHOW(cuIpcCloseMemHandle(p + 512));
    if (!SHOW(known(p))) SHOW(cuIpcCloseMemHandle(p));
    about("importer %zu, freeing", size);
    MUST(cuIpcOpenMemHandle(&p, offer->whole, LAZY));
    SHOW(cuMemFree(p));
    if (!SHOW(known(p))) SHOW(cuIpcCloseMemHandle(p));
}

void importer(void) {
    struct offer offer;
    CUipcMemHandle zeros = {{0}};
    CUdeviceptr p;
    start();
    while (fread(&offer, sizeof offer, 1, stdin)) import(&offer);
    about("importer");
    SHOW(cuIpcOpenMemHandle(&p, zeros, LAZY));
    SHOW(cuIpcCloseMemHandle(0));
    MUST(cuCtxSetCurrent(NULL));
    about("importer, no context");
    SHOW(cuIpcOpenMemHandle(&p, offer.whole, LAZY));
}

static CUdeviceptr export(struct offer *offer, size_t size) {
    CUdeviceptr p = take(DEVICE, size).start, neighbour = take(DEVICE, size).start, opened;
    CUipcMemHandle second = {{0}};
    about("exporter %zu", size);
    offer->size = size;
    MUST(cuMemsetD32(p, 42, size / 4));
    MUST(cuMemsetD32(neighbour, 7, size / 4));
    MUST(cuCtxSynchronize());
    SHOW(cuIpcGetMemHandle(&offer->whole, p));
    SHOW(cuIpcGetMemHandle(&second, p));
    SHOW(cuIpcGetMemHandle(&offer->interior, p + 512));
    SHOW(cuIpcGetMemHandle(&offer->neighbour, neighbour));
    FACT(!memcmp(&offer->whole, &second, sizeof second));
    FACT(!memcmp(&offer->whole, &offer->interior, sizeof second));
    FACT(!memcmp(&offer->whole, &offer->neighbour, sizeof second));
    SHOW(cuIpcGetMemHandle(&second, p + size));
    SHOW(cuIpcOpenMemHandle(&opened, offer->whole, LAZY));
    return p;
}

void ipc(void) {
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC)) abort();
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[0], STDIN_FILENO);
        execl("/proc/self/exe", "transcript", "importer", NULL);
        _exit(127);
    }
    start();
    static struct offer offers[2];
    CUdeviceptr blocks[] = {export(&offers[0], SMALL), export(&offers[1], LARGE)};
    if (write(ends[1], offers, sizeof offers) != sizeof offers) abort();
    close(ends[1]);
    waitpid(child, &status, 0);
    about("exporter, afterwards");
    FACT(status);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        unsigned value = 0;
        SHOW(cuMemcpyDtoH(&value, blocks[i], 4));
        FACT(value);
        SHOW(cuMemFree(blocks[i]));
    }
}
