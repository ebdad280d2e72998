// One link of a chain of wrappers, each of which finds the next with RTLD_NEXT. Built with
// -DLABEL=name it is a preload; built without, it is the program at the head of the chain.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)

#ifndef LABEL
#define LABEL program
int main(void) { return getppid() <= 0; }
#endif

pid_t getppid(void) {
    static int entered;
    if (entered++) abort();
    puts(TEXT(LABEL));
    return ((pid_t (*)(void))dlsym(RTLD_NEXT, "getppid"))();
}

// Allocators look themselves up before any constructor has run, so dlsym must not allocate.
void *malloc(size_t size) {
    static void *(*next)(size_t);
    static int looking;
    if (!next) {
        if (looking++) abort();
        next = dlsym(RTLD_NEXT, "malloc");
    }
    return next(size);
}
