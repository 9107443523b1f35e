#include "benchmarks/pool_timing.h"

#include "tests/support/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 7

void check(portmem_status status) {
    if (status != PORTMEM_OK) {
        fprintf(stderr, "%s\n", portmem_last_error());
        exit(1);
    }
}

double nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static uint64_t take_buffer(void *queue, uint64_t bytes) {
    portmem_buffer buffer;
    check(portmem_buffer_allocate(queue, bytes, "benchmark", &buffer));
    return buffer;
}

static void give_buffer(void *queue, uint64_t buffer) {
    check(portmem_buffer_free(queue, buffer));
}

allocator pool_allocator(portmem_queue *queue) {
    return (allocator){take_buffer, give_buffer, queue};
}

static uint64_t next_size(rng *random) {
    return 4096 + rng_next(random) % 65536;
}

double time_replacements(allocator blocks, size_t live, size_t pairs) {
    uint64_t *held = calloc(live, sizeof *held);
    if (!held)
        abort();
    rng random = {1};
    for (size_t i = 0; i < live; i++)
        held[i] = blocks.take(blocks.state, next_size(&random));
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = nanoseconds_now();
        for (size_t i = 0; i < pairs; i++) {
            uint64_t *slot = &held[(uint64_t)rng_next(&random) * live >> 32];
            blocks.give(blocks.state, *slot);
            *slot = blocks.take(blocks.state, next_size(&random));
        }
        best = fmin(best, (nanoseconds_now() - start) / (double)pairs);
    }
    for (size_t i = 0; i < live; i++)
        blocks.give(blocks.state, held[i]);
    free(held);
    return best;
}
