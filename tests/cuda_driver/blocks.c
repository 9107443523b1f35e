/* The order in which threads run, and their barriers. Blocks, warps and lanes go forwards and
 * backwards by turns, so a kernel that leans on any order gives a wrong or unsteady result. */
#include "tests/cuda_driver/execution.h"
#include "tests/cuda_driver/host_compiler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where a thread has stopped: one of these, or the line of a barrier. */
enum {
    AT_END = -1,
    AT_EXCHANGE = -2
};

static const launch *current;
static int stops[MAX_THREADS];
static uint32_t round_of_warp;
/* Two rounds, since a lane gives its next value before later lanes have read this one. */
static char exchanged[2][WARP_LANES * MAX_EXCHANGE_BYTES];

static struct {
    CUresult code;
    const void *site;
    char text[256];
} fault;

static void stop_at(int place) {
    stops[runtime.thread] = place;
    fiber_yield();
}

void meet_warp(void) {
    stop_at(AT_EXCHANGE);
}

uint32_t warp_side(void) {
    return round_of_warp % 2;
}

static void exchange(const void *mine, unsigned bytes, void *all) {
    if (bytes > MAX_EXCHANGE_BYTES)
        thread_fault(CUDA_ERROR_LAUNCH_FAILED, NULL, "exchanges %u bytes", bytes);
    char *values = exchanged[warp_side()];
    if (bytes > 0)
        memcpy(values + runtime.thread % WARP_LANES * bytes, mine, bytes);
    meet_warp();
    if (bytes > 0)
        memcpy(all, values, WARP_LANES * bytes);
}

emulated_runtime runtime = {.load = watch_load,
                            .store = watch_store,
                            .touch = watch_touch,
                            .barrier = stop_at,
                            .exchange = exchange,
                            .copy_async = copy_async,
                            .commit_copies = commit_copies,
                            .wait_for_copies = wait_for_copies,
                            .load_matrices = load_matrices,
                            .mma = mma};

void thread_fault(CUresult code, const void *site, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault.text, sizeof fault.text, format, arguments);
    va_end(arguments);
    fault.code = code;
    fault.site = site;
    fiber_yield();
    abort();
}

static void run_thread(void) {
    forget_copies(runtime.thread);
    current->kernel->run(current->arguments);
    stop_at(AT_END);
}

static CUresult report_fault(void) {
    char where[512];
    describe_site(fault.site, where, sizeof where);
    return REPORT(fault.code, "%s, block %u, thread %u: %s, in %s", current->name, runtime.block,
                  runtime.thread, fault.text, where);
}

/* CUDA forgives a thread that has ended, but OpenCL, which runs the same text, does not. */
static CUresult check_together(uint32_t first, uint32_t end) {
    for (uint32_t thread = first; thread < end; thread++)
        if (stops[thread] != stops[first])
            return REPORT(CUDA_ERROR_LAUNCH_FAILED,
                          "%s, block %u: threads %u and %u diverge at a barrier (lines %d and %d; "
                          "-1 is the kernel's end, -2 a meeting of the warp)",
                          current->name, runtime.block, first, thread, stops[first], stops[thread]);
    return CUDA_SUCCESS;
}

static uint32_t in_order(uint32_t index, uint32_t count, bool is_backwards) {
    return is_backwards ? count - 1 - index : index;
}

static CUresult run_warp(uint32_t warp, bool is_backwards) {
    uint32_t first = warp * WARP_LANES, left = current->threads - first;
    uint32_t lanes = left < WARP_LANES ? left : WARP_LANES;
    round_of_warp = 0;
    do {
        for (uint32_t i = 0; i < lanes; i++) {
            runtime.thread = first + in_order(i, lanes, is_backwards);
            watch_thread(runtime.thread, round_of_warp);
            fiber_resume(runtime.thread);
            if (fault.code != CUDA_SUCCESS)
                return report_fault();
        }
        TRY(check_together(first, first + lanes));
        round_of_warp++;
    } while (stops[first] == AT_EXCHANGE);
    if (is_counting)
        count_warp();
    return CUDA_SUCCESS;
}

static CUresult run_block(bool is_backwards) {
    uint32_t warps = (current->threads + WARP_LANES - 1) / WARP_LANES;
    for (uint32_t thread = 0; thread < current->threads; thread++)
        fiber_prepare(thread, run_thread);
    watch_block();
    do {
        watch_barrier();
        for (uint32_t i = 0; i < warps; i++)
            TRY(run_warp(in_order(i, warps, is_backwards), is_backwards));
        TRY(check_together(0, current->threads));
    } while (stops[0] != AT_END);
    return CUDA_SUCCESS;
}

CUresult run_launch(const launch *running) {
    static uint32_t launches;
    /* By the parity of the count's bits, so that a repeated sequence of launches meets both. */
    bool is_backwards = __builtin_parity(launches++);
    current = running;
    fault.code = CUDA_SUCCESS;
    runtime.blocks = running->blocks;
    runtime.threads = running->threads;
    *running->kernel->runtime = &runtime;
    watch_launch(running);
    uint32_t count = running->blocks;
    if (is_counting && max_counted_blocks > 0 && max_counted_blocks < count)
        count = max_counted_blocks;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t middle = 2 * (uint64_t)in_order(i, count, is_backwards) + 1;
        runtime.block = (uint32_t)(middle * running->blocks / (2 * (uint64_t)count));
        TRY(run_block(is_backwards ^ (runtime.block % 2)));
    }
    return CUDA_SUCCESS;
}
