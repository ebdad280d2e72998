// Its only block belongs to a static object, and so is freed after main has returned.

#include <unistd.h>

struct Owner {
    void *block;
    Owner() {
        if (cudaMalloc(&block, 32 << 20)) _exit(1);
    }
    ~Owner() {
        if (cudaFree(block)) _exit(2);
    }
};

int main() { static Owner owner; }
