/* Plays a trace on the pool of a simulated device. */
#ifndef TOOLS_REPLAY_PLAYER_H
#define TOOLS_REPLAY_PLAYER_H

#include "tools/replay/trace.h"

#include <portmem/portmem.h>

/* The simulated device's memory, and so the largest budget. */
#define PLAYER_DEVICE_BYTES (UINT64_C(1) << 44)

typedef struct player_settings {
    portmem_pool_kind kind;
    uint64_t budget_bytes;
    uint64_t max_allocation_bytes; /* 0 for no limit */
    bool records;
} player_settings;

typedef struct player {
    const trace *trace;
    portmem_context *context;
    portmem_queue **queues;  /* by stream */
    portmem_buffer *buffers; /* by block */
    size_t played;           /* events; after a failure, the next is the one that failed */
} player;

/* Whatever it returns, the player must be closed. */
exit_status player_open(const trace *t, const player_settings *settings, player *opened);
void player_close(player *p);

/* Plays until `count` events have been. Each unit of the trace's time is one of the pool's steps.
 * Out of memory is EXIT_DOES_NOT_FIT. */
exit_status player_advance(player *p, size_t count);

/* A budget that passes, where one byte less fails and the search met no smaller one. `is_found` is
 * false if none passes. */
exit_status find_smallest_budget(const trace *t, player_settings settings, uint64_t *budget_bytes,
                                 bool *is_found);

#endif
