/* Times an allocator's warm allocation and free. */
#ifndef BENCHMARKS_POOL_TIMING_H
#define BENCHMARKS_POOL_TIMING_H

#include <portmem/portmem.h>

/* A block is an address or a handle. */
typedef struct allocator {
    uint64_t (*take)(void *state, uint64_t bytes);
    void (*give)(void *state, uint64_t block);
    void *state;
} allocator;

/* Ends the program with portmem's message, unless all is well. */
void check(portmem_status status);

double nanoseconds_now(void);

allocator pool_allocator(portmem_queue *queue);

/* Keeps `live` blocks of 4 to 68 KiB, and replaces a random one `pairs` times. It gives the
 * nanoseconds of a replacement in the best of several rounds. Every call has the same sizes. */
double time_replacements(allocator blocks, size_t live, size_t pairs);

#endif
