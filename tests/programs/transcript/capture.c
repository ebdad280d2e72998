// Each call during a capture of its own. A line gives the call's result and that of ending the
// capture, for the global, thread-local and relaxed modes.
#include "transcript.h"

static CUcontext context;
static CUstream stream, idle;
static CUmemoryPool pool;
static CUevent event;
static struct block device, pinned, ordered;
static CUmemGenericAllocationHandle handle;
static CUdeviceptr taken;
static void *taken_host;
static char pageable[SMALL];
static size_t size;

static CUresult allocate(void) { return cuMemAlloc(&taken, size); }
static CUresult allocate_nothing(void) { return cuMemAlloc(&taken, 0); }
static CUresult allocate_pitched(void) { return cuMemAllocPitch(&taken, &(size_t){0}, size, 1, 4); }
static CUresult allocate_managed(void) { return cuMemAllocManaged(&taken, size, 1); }
static CUresult allocate_pinned(void) { return cuMemHostAlloc(&taken_host, size, 0); }
static CUresult free_device(void) { return cuMemFree(device.start); }
static CUresult free_null(void) { return cuMemFree(0); }
static CUresult free_interior(void) { return cuMemFree(device.start + 512); }
static CUresult free_pinned(void) { return cuMemFreeHost(HOST(pinned.start)); }
static CUresult free_ordered(void) { return cuMemFree(ordered.start); }
static CUresult free_device_async(void) { return cuMemFreeAsync(device.start, stream); }
static CUresult free_ordered_async(void) { return cuMemFreeAsync(ordered.start, stream); }
static CUresult query(void) { return known(device.start); }
static CUresult info(void) { return cuMemGetInfo(&(size_t){0}, &(size_t){0}); }
static CUresult share(void) { return cuIpcGetMemHandle(&(CUipcMemHandle){{0}}, device.start); }
static CUresult copy(void) { return cuMemcpyHtoD(device.start, pageable, SMALL); }
static CUresult copy_async(void) { return cuMemcpyHtoDAsync(device.start, pageable, SMALL, stream); }
static CUresult await_other_stream(void) { return cuStreamSynchronize(idle); }
static CUresult query_other_stream(void) { return cuStreamQuery(idle); }
static CUresult synchronise_stream(void) { return cuStreamSynchronize(stream); }

static CUresult pair_on(CUstream where) {
    CUdeviceptr p;
    CUresult result = cuMemAllocAsync(&p, size, where);
    return result ? result : cuMemFreeAsync(p, where);
}
static CUresult allocate_and_free_async(void) { return pair_on(stream); }
static CUresult pair_on_other_stream(void) { return pair_on(idle); }
static CUresult free_on_other_stream(void) { return cuMemFreeAsync(device.start, idle); }

static CUresult create_and_release(void) {
    CUmemAllocationProp properties = device_memory();
    CUresult result = cuMemCreate(&handle, 2 * MIB, &properties, 0);
    return result ? result : cuMemRelease(handle);
}

static CUresult map_and_unmap(void) { return give(take(VIRTUAL, size)); }

static CUresult register_and_unregister(void) {
    CUresult result = cuMemHostRegister(pageable, SMALL, 0);
    return result ? result : cuMemHostUnregister(pageable);
}

static CUresult trim(void) { return cuMemPoolTrimTo(pool, 0); }
static CUresult find_pool(void) { return cuDeviceGetMemPool(&pool, 0); }
static CUresult trim_graphs(void) { return cuDeviceGraphMemTrim(0); }
static CUresult get_limit(void) { return cuCtxGetLimit(&(size_t){0}, CU_LIMIT_STACK_SIZE); }
static CUresult query_event(void) { return cuEventQuery(event); }
static CUresult await_event(void) { return cuEventSynchronize(event); }

static CUresult get_pool_attribute(void) {
    return cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &(cuuint64_t){0});
}

static CUresult set_pool_attribute(void) {
    return cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(cuuint64_t){0});
}

static CUresult get_graph_attribute(void) {
    return cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &(cuuint64_t){0});
}

static CUresult create_and_destroy_array(void) {
    CUarray array;
    CUresult result = cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){64, 64, CU_AD_FORMAT_FLOAT, 1});
    return result ? result : cuArrayDestroy(array);
}

static CUresult load_and_unload_module(void) {
    CUmodule module;
    CUresult result = cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n");
    return result ? result : cuModuleUnload(module);
}

static CUresult relax_then(CUresult (*call)(void)) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    CUresult result = call();
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return result;
}
static CUresult relaxed_allocate(void) { return relax_then(allocate); }
static CUresult relaxed_free(void) { return relax_then(free_device); }

#define ROW(call) {#call, call}
static const struct {
    const char *name;
    CUresult (*call)(void);
} table[] = {
    ROW(allocate), ROW(free_device), ROW(allocate_pinned), ROW(free_pinned),
    ROW(allocate_nothing), ROW(allocate_pitched), ROW(allocate_managed), ROW(free_null),
    ROW(free_interior), ROW(free_ordered), ROW(free_device_async), ROW(free_ordered_async),
    ROW(allocate_and_free_async), ROW(pair_on_other_stream), ROW(free_on_other_stream),
    ROW(relaxed_allocate), ROW(relaxed_free), ROW(query), ROW(info), ROW(share), ROW(copy),
    ROW(copy_async), ROW(create_and_release), ROW(register_and_unregister), ROW(trim),
    ROW(find_pool), ROW(get_pool_attribute), ROW(set_pool_attribute), ROW(trim_graphs),
    ROW(get_graph_attribute), ROW(get_limit), ROW(query_event), ROW(await_event),
    ROW(create_and_destroy_array), ROW(load_and_unload_module),
    ROW(await_other_stream), ROW(query_other_stream),
    ROW(synchronise_stream), ROW(cuCtxSynchronize), ROW(map_and_unmap),
};

static CUresult outcome;

static void *call_row(void *row) {
    MUST(cuCtxSetCurrent(context));
    outcome = table[(size_t)row].call();
    return NULL;
}

static int trial(char *text, size_t row, CUstreamCaptureMode mode, int other_thread) {
    CUgraph graph = NULL;
    device = take(DEVICE, size), pinned = take(PINNED, size), ordered = take(ORDERED, size);
    taken = 0, taken_host = NULL;
    MUST(cuStreamBeginCapture(stream, mode));
    if (other_thread) on_another_thread(call_row, (void *)row);
    else call_row((void *)row);
    CUresult ended = cuStreamEndCapture(stream, &graph);
    if (graph) MUST(cuGraphDestroy(graph));
    MUST(cuStreamSynchronize(idle));
    MUST(cuCtxSynchronize());
    int freed = known(device.start) || known(pinned.start) || known(ordered.start);
    if (!known(device.start)) MUST(give(device));
    if (!known(pinned.start)) MUST(give(pinned));
    if (!known(ordered.start)) MUST(give(ordered));
    if (taken) MUST(cuMemFree(taken));
    if (taken_host) MUST(cuMemFreeHost(taken_host));
    cuMemHostUnregister(pageable);
    return sprintf(text, "%s %d/%d%s", mode ? "," : "", outcome, ended, freed ? " freed" : "");
}

static void trials(size_t rows) {
    for (int other_thread = 0; other_thread < 2; other_thread++) {
        about("%zu, %s thread", size, other_thread ? "another" : "the capturing");
        for (size_t row = 0; row < rows; row++) {
            char text[128], *end = text;
            for (int mode = 0; mode < 3; mode++) end += trial(end, row, mode, other_thread);
            say("%s:%s", table[row].name, text);
        }
    }
}

void capture(void) {
    context = start();
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MUST(cuStreamCreate(&idle, CU_STREAM_NON_BLOCKING));
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    MUST(cuEventCreate(&event, 0));
    MUST(cuEventRecord(event, idle));
    // With these alive, the driver need not go to the kernel for each small block.
    take(DEVICE, SMALL), take(PINNED, SMALL), take(ORDERED, SMALL);
    size = LARGE;
    trials(4);
    size = SMALL;
    trials(COUNT(table));
}
