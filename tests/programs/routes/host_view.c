// Watches the first card through NVML. For each line on stdin it prints what the card's processes
// hold together, and the most that it has seen them hold.

#include <nvml.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    nvmlDevice_t card;
    if (nvmlInit() || nvmlDeviceGetHandleByIndex(0, &card)) return 1;
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    for (unsigned long long peak = 0;;) {
        int asked = poll(&input, 1, 2);
        nvmlProcessInfo_t processes[64];
        unsigned count = 64;
        unsigned long long held = 0;
        if (nvmlDeviceGetComputeRunningProcesses(card, &count, processes)) return 1;
        for (unsigned index = 0; index < count; index++) held += processes[index].usedGpuMemory;
        if (held > peak) peak = held;
        char line[64];
        if (asked && read(STDIN_FILENO, line, sizeof line) <= 0) return 0;
        if (asked) dprintf(STDOUT_FILENO, "host held=%llu peak=%llu\n", held, peak);
    }
}
