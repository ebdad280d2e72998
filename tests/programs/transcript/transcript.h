// What the topics of the transcript share. A line never holds an address or an id, only how it
// relates to another, so that one recording fits every run.
#pragma once
#define _GNU_SOURCE
#include <cuda.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
// Neither is a multiple of an alignment, so the byte after a block belongs to no other block.
#define SMALL ((size_t)1000)
#define LARGE (3 * MIB + 1000)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HOST(address) ((void *)(uintptr_t)(address))

// Starts each following line with this text.
void about(const char *format, ...) __attribute__((format(printf, 1, 2)));
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
CUresult show(const char *call, CUresult result);
void must(const char *call, CUresult result);

// Prints a call and its result.
#define SHOW(call) show(#call, call)
// Prints a fact and its value.
#define FACT(fact) say("%s: %lld", #fact, (long long)(fact))
// A step that only prepares for others. The topic ends if it fails.
#define MUST(call) must(#call, call)

// Initialises the driver and makes the first device's primary context current.
CUcontext start(void);
void on_another_thread(void *(*work)(void *), void *argument);

enum kind {
    DEVICE,
    PITCHED,
    PINNED,
    PORTABLE,
    MAPPED,
    COMBINED,
    ALL_FLAGS,
    REGISTERED,
    MANAGED,
    ORDERED,
    VIRTUAL,
    KINDS
};

struct block {
    enum kind kind;
    CUdeviceptr start;
    size_t size;
    CUmemGenericAllocationHandle handle;
};

const char *kind_name(enum kind kind);
struct block take(enum kind kind, size_t size);
CUresult give(struct block block);
CUmemAllocationProp device_memory(void);
CUmemAccessDesc device_access(CUmemAccess_flags flags);

// Prints every attribute of the byte at `offset`, in both forms, and its address range.
void describe(struct block block, size_t offset);
// Whether the driver knows the address, as an error code.
CUresult known(CUdeviceptr address);

// The other process of the `ipc` topic.
void importer(void);

void attributes(void), calls(void), errors(void), bounds(void), pitches(void), pairs(void);
void vmm(void), pools(void), ipc(void), capture(void), waits(void), contexts(void), fault(void);
