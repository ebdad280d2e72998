// race QUOTA_MIB: 32 processes race for one group's quota while this one kills and stops them.
//
// The racers keep a ledger of their own, apart from vramkeeper's: a block is entered after it is
// granted and struck out before it is freed. Whoever is granted one checks the ledger's sum.
#include <cuda.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RACERS = 32, EVENTS = 1000, MOST_STOPPED = 4, BLOCK_MIB = 64, CONTEXT_MIB = 4 };

static struct {
    // A count of changes in the upper half, and MiB in the lower.
    _Atomic unsigned long held[RACERS];
    // Set before a kill, since the victim's share is free before anyone can strike it out.
    _Atomic unsigned long doomed[RACERS];
    _Atomic unsigned long granted, refused, fullest;
} *ledger;

static void fail(const char *what, int code) {
    printf("%s (%d)\n", what, code);
    fflush(stdout);
    kill(0, SIGKILL);
}

static void enter(int racer, unsigned long mib) {
    ledger->held[racer] = ((ledger->held[racer] >> 32) + 1) << 32 | mib;
}

// The sum counts only if a second pass shows that all of it was held at one moment.
static void audit(void) {
    unsigned long seen[RACERS], sum = 0;
    for (int i = 0; i < RACERS; i++) seen[i] = ledger->held[i];
    for (int i = 0; i < RACERS; i++)
        if (!ledger->doomed[i] && ledger->held[i] == seen[i]) sum += seen[i] & 0xffffffff;
    for (unsigned long most = ledger->fullest; sum > most;)
        if (atomic_compare_exchange_weak(&ledger->fullest, &most, sum)) break;
}

static void open_context(void) {
    CUcontext context;
    CUresult result = cuInit(0);
    while (!result && (result = cuDevicePrimaryCtxRetain(&context, 0)) == CUDA_ERROR_OUT_OF_MEMORY)
        result = usleep(2000);
    if (result || (result = cuCtxSetCurrent(context))) fail("no context", result);
}

static void race(int racer) {
    open_context();
    enter(racer, CONTEXT_MIB);
    for (srand(getpid());; usleep(rand() % 100000)) {
        CUdeviceptr block;
        unsigned long mib = BLOCK_MIB * (1 + rand() % 2);
        CUresult result = cuMemAlloc(&block, mib << 20);
        if (result == CUDA_ERROR_OUT_OF_MEMORY) {
            ledger->refused++;
            continue;
        }
        if (result) fail("allocation failed", result);
        enter(racer, CONTEXT_MIB + mib);
        audit();
        ledger->granted++;
        usleep(rand() % 100000);
        enter(racer, CONTEXT_MIB);
        if ((result = cuMemFree(block))) fail("free failed", result);
    }
}

// Every other racer has a pool, whose idle memory the rest must get back.
static pid_t start(char **argv, int racer) {
    pid_t pid = fork();
    if (pid) return pid;
    char number[16];
    sprintf(number, "%d", racer);
    setenv("VRAMKEEPER_POOL", racer % 2 ? "vmm" : "off", 1);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    _exit(execl(argv[0], argv[0], argv[1], number, NULL));
}

static void end(pid_t pid, int racer) {
    int status;
    ledger->doomed[racer] = 1;
    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (status != SIGKILL) fail("a racer ended by itself", status);
    enter(racer, 0);
    ledger->doomed[racer] = 0;
}

int main(int argc, char **argv) {
    int file = open("ledger", O_RDWR | O_CREAT, 0600);
    if (argc < 2 || ftruncate(file, sizeof *ledger)) return 2;
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (argc == 3) race(atoi(argv[2]));

    pid_t pids[RACERS];
    int stopped[MOST_STOPPED] = {-1, -1, -1, -1}, stops = 0;
    for (int racer = 0; racer < RACERS; racer++) pids[racer] = start(argv, racer);
    srand(1);
    for (int event = 0; event < EVENTS; event++) {
        int racer = rand() % RACERS;
        if (rand() % 2) {
            end(pids[racer], racer);
            pids[racer] = start(argv, racer);
        } else {
            int *oldest = &stopped[stops++ % MOST_STOPPED];
            if (*oldest >= 0) kill(pids[*oldest], SIGCONT);
            kill(pids[*oldest = racer], SIGSTOP);
        }
        // The others go on meanwhile. If they cannot, the test's time limit ends this.
        for (unsigned long before = ledger->granted; ledger->granted == before;) usleep(200);
    }
    for (int racer = 0; racer < RACERS; racer++) end(pids[racer], racer);

    CUdeviceptr all;
    open_context();
    CUresult whole = cuMemAlloc(&all, (size_t)(atoi(argv[1]) - CONTEXT_MIB) << 20);
    printf("{\"granted\": %lu, \"refused\": %lu, \"fullest\": %lu, \"whole_quota\": %d}\n",
           ledger->granted, ledger->refused, ledger->fullest, whole);
}
