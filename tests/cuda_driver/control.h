/* How a test steers and inspects the test-only CUDA driver. docs/testing.md describes the driver.
 *
 * Driver functions are named without their version: "cuMemAlloc". These calls are thread-safe. */
#ifndef TESTS_CUDA_DRIVER_CONTROL_H
#define TESTS_CUDA_DRIVER_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* After `successes` more calls of `function`, the next `failures` return the CUresult `code`. It
 * replaces the last such request; 0 failures end it. */
void cuda_test_fail(const char *function, uint32_t successes, uint32_t failures, int code);

/* Asks `hook` before every call, under the driver's lock. A result other than 0 is the call's.
 * CUDA_ERROR_ILLEGAL_ADDRESS also ends the context's work, as on a card. */
void cuda_test_intercept(int (*hook)(const char *function));

/* The calls so far of `function`, or of all functions for NULL. */
uint64_t cuda_test_calls(const char *function);

/* Poses as other processes, which hold `bytes` of each device's memory. */
void cuda_test_hold_memory(uint64_t bytes);

/* What exists now, over all devices. */
typedef struct cuda_test_usage {
    uint64_t device_bytes; /* in allocations and pages */
    uint64_t peak_device_bytes;
    uint64_t allocations;
    uint64_t pages;
    uint64_t mappings;
    uint64_t reservations;
    uint64_t pinned_buffers;
    uint64_t streams;
    uint64_t events;
    uint64_t modules;
    uint64_t context_references;
    uint64_t queued_work; /* copies and launches that nothing has waited for yet */
} cuda_test_usage;
cuda_test_usage cuda_test_get_usage(void);

/* The latest fault or misuse in words, as printed on standard error. "" if there was none. */
const char *cuda_test_last_fault(void);

/* One load or store in a kernel. A request is that access by the lanes of one warp. Lanes are
 * matched by how often they have passed it since the last barrier, which is exact unless they skip
 * it in different rounds of a loop. */
typedef struct cuda_test_site {
    /* "function file:line", then the same for each caller that it was inlined into, after " < ". */
    char where[512];
    bool is_shared; /* else global */
    bool is_store;
    uint32_t bytes; /* for one thread */
    uint64_t requests;
    uint64_t bank_conflicts; /* shared: passes beyond the fewest that this width takes */
    uint64_t sectors;        /* global: 32-byte sectors touched */
    uint64_t excess_sectors; /* global: beyond the fewest that hold as many bytes */
} cuda_test_site;

/* Forgets all counts, and counts in the launches that run from now on, which slows them. With
 * `max_blocks` above 0, only that many blocks of each launch run, spread evenly over it: a large
 * layer is counted quickly, but its output is not whole. */
void cuda_test_start_counting(uint32_t max_blocks);

/* Ends the counting, and gives the sites, the most requested first. They are valid until the next
 * start. Wait for the queue first, since work runs late. */
size_t cuda_test_stop_counting(const cuda_test_site **sites);

#endif
