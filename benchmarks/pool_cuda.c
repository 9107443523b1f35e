/* The pool on a CUDA device beside the driver's allocators, and the cost of a page move, as JSON in
 * nanoseconds. What the device lacks is null. Usage: pool_cuda [PAIRS] */
#include "benchmarks/pool_timing.h"

#include <cuda.h>
#include <dlfcn.h>
#include <portmem/cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define LIVE_BLOCKS 10
#define MIB ((uint64_t)1 << 20)
#define MOVED_BYTES (128 * MIB)

/* Found at run time, so that this builds without a driver. */
static void *find(const char *name) {
    static void *driver;
    driver = driver ? driver : dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? dlsym(driver, name) : NULL;
}

static void check_driver(CUresult code, const char *name) {
    if (code != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", name, code);
        exit(1);
    }
}

#define DRIVER(name, ...)                                                                          \
    do {                                                                                           \
        static __typeof__(name) *function;                                                         \
        function = function ? function : (__typeof__(name) *)find(#name);                          \
        check_driver(function ? function(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND, #name);              \
    } while (0)

/* With a stream, these use the driver's own pool. */
static uint64_t take_native(void *stream, uint64_t bytes) {
    CUdeviceptr address = 0;
    if (stream)
        DRIVER(cuMemAllocAsync, &address, bytes, stream);
    else
        DRIVER(cuMemAlloc_v2, &address, bytes);
    return address;
}

static void give_native(void *stream, uint64_t address) {
    if (stream)
        DRIVER(cuMemFreeAsync, address, stream);
    else
        DRIVER(cuMemFree_v2, address);
}

static void print_time(const char *key, allocator blocks, size_t pairs) {
    printf("\"%s\": %.0f, ", key, time_replacements(blocks, LIVE_BLOCKS, pairs));
}

static void print_async_time(CUstream stream, size_t pairs) {
    CUdevice device = 0;
    int is_supported = 0;
    DRIVER(cuCtxGetDevice, &device);
    if (find("cuMemAllocAsync"))
        DRIVER(cuDeviceGetAttribute, &is_supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
               device);
    if (!is_supported) {
        printf("\"cuMemAllocAsync\": null, ");
        return;
    }
    /* Otherwise it gives its memory back at every wait. */
    CUmemoryPool pool = NULL;
    DRIVER(cuDeviceGetDefaultMemPool, &pool, device);
    DRIVER(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
           &(cuuint64_t){UINT64_MAX});
    print_time("cuMemAllocAsync", (allocator){take_native, give_native, stream}, pairs);
}

/* At its budget, the pool must move the pages of a hole to serve a larger block at the tail. */
static void print_page_move(void) {
    portmem_context *context;
    portmem_status status =
        portmem_context_create(&PORTMEM_CONTEXT_OPTIONS(.pool_kind = PORTMEM_POOL_MAPPED,
                                                        .budget_bytes = MOVED_BYTES + 4 * MIB),
                               &context);
    if (status == PORTMEM_ERROR_UNSUPPORTED) {
        printf("\"page move\": null");
        return;
    }
    check(status);
    allocator pool = pool_allocator(portmem_context_queue(context));
    uint64_t hole = pool.take(pool.state, MOVED_BYTES);
    pool.take(pool.state, 2 * MIB);
    pool.give(pool.state, hole);
    double start = nanoseconds_now();
    pool.take(pool.state, MOVED_BYTES + 2 * MIB);
    double elapsed = nanoseconds_now() - start;
    portmem_pool_stats stats = PORTMEM_POOL_STATS();
    check(portmem_pool_get_stats(context, &stats));
    printf("\"page move\": %.0f", elapsed / (double)stats.page_moves);
    portmem_context_destroy(context);
}

int main(int argc, char **argv) {
    size_t pairs = argc > 1 ? strtoul(argv[1], NULL, 10) : 5000;
    portmem_context *context;
    CUcontext native;
    CUstream stream;
    check(portmem_context_create(NULL, &context));
    check(portmem_cuda_context_get_native(context, &native));
    DRIVER(cuCtxPushCurrent_v2, native);
    portmem_queue *queue = portmem_context_queue(context);
    printf("{");
    print_time("portmem", pool_allocator(queue), pairs);
    /* From here on the pool has to ask whether the stream is capturing a graph. */
    check(portmem_cuda_queue_get_native(queue, &stream));
    print_time("portmem, shared stream", pool_allocator(queue), pairs);
    print_time("cuMemAlloc", (allocator){take_native, give_native, NULL}, pairs);
    print_async_time(stream, pairs);
    print_page_move();
    printf("}\n");
    DRIVER(cuCtxPopCurrent_v2, &native);
    portmem_context_destroy(context);
    return 0;
}
