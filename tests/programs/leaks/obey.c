// Does what its arguments say, and then each word on stdin. It echoes each word when done.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "start.h"

static CUdeviceptr block;
static size_t size;

static void leak(void) {
    MUST(cuMemAlloc(&block, size)); // site: leak
}

static void free_block(void) { MUST(cuMemFree(block)); }

static void *drip(void *unused) {
    for (CUdeviceptr more; !unused; usleep(100 * 1000)) {
        start_driver();
        MUST(cuMemAlloc(&more, 1 << 20)); // site: drip
    }
    return NULL;
}

static void *churn(void *rounds) {
    start_driver();
    for (size_t round = 0; round < (size_t)rounds; round++) {
        CUdeviceptr brief;
        MUST(cuMemAlloc(&brief, 4096));
        MUST(cuMemFree(brief));
    }
    return NULL;
}

// Each number takes another path through the calls below, and so makes another stack.
static void branch(size_t number, int depth) {
    CUdeviceptr small;
    if (depth == 0) MUST(cuMemAlloc(&small, 1));
    else if (number & 1) branch(number >> 1, depth - 1);
    else branch(number >> 1, depth - 1);
}

static void on_own_stack(void) {
    static char stack[256 << 10];
    ucontext_t coroutine, back;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &back;
    makecontext(&coroutine, leak, 0);
    swapcontext(&back, &coroutine);
}

static void through_plugin(const char *path, int stays) {
    void *plugin = dlopen(path, RTLD_NOW);
    void (*take)(size_t, int) = dlsym(plugin, "plugin_take");
    take(size, stays); // site: host
    if (!stays) dlclose(plugin);
}

static void on_signal(int number) { _exit(40 + number); }

static void obey(const char *word) {
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
    size_t number = strtoull(value, NULL, 10);
    pthread_t threads[4];
    CUdeviceptr huge;
#define IS(name) (strncmp(word, name, strlen(name)) == 0)
    if (IS("start")) start_driver();
    if (IS("size=")) size = number;
    if (IS("leak")) leak(); // site: obey
    if (IS("free")) free_block();
    if (IS("at_exit")) atexit(free_block);
    if (IS("again")) cuMemFree(block);        // site: again
    if (IS("inside")) cuMemFree(block + 256); // site: inside
    if (IS("wild")) cuMemFree(0x1234500);     // site: wild
    if (IS("greedy") && cuMemAlloc(&huge, 1ull << 32) == 0) abort(); // site: greedy
    if (IS("reset")) MUST(cuDevicePrimaryCtxReset(0));
    if (IS("coroutine")) on_own_stack();
    if (IS("unloaded=") || IS("loaded=")) through_plugin(value, IS("loaded="));
    if (IS("drip")) pthread_create(threads, NULL, drip, NULL);
    if (IS("churn=")) {
        for (int index = 0; index < 4; index++) pthread_create(threads + index, NULL, churn, (void *)number);
        for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    }
    for (size_t path = 0; IS("stacks=") && path < number; path++) branch(path, 100);
    if (IS("file_limit=")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){number, number});
    if (IS("fork") && fork() == 0) exit(0);
    if (IS("fork")) wait(NULL);
    if (IS("catch=")) signal(number, on_signal);
    if (IS("raise=")) raise(number);
    if (IS("exit=")) exit(number);
    if (IS("vanish")) _exit(0);
    if (IS("pid")) printf("%d\n", getpid());
    else puts(word);
    fflush(stdout);
}

int main(int argc, char **argv) {
    char word[4096];
    for (int index = 1; index < argc; index++) obey(argv[index]);
    while (scanf("%4095s", word) == 1) obey(word);
}
