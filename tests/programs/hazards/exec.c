// Takes most of its memory and replaces itself, three times. Each image must find it free again.
#include "hazard.h"

int main(int argc, char **argv) {
    CUdeviceptr block;
    start(0);
    OK(cuMemAlloc(&block, 1200 * MIB));
    if (argc == 4) return pause_at("holding"), 0;
    char *again[5] = {argv[0]};
    for (int i = 1; i <= argc; i++) again[i] = "again";
    execv("/proc/self/exe", again);
    return 1;
}
