/* An allocation trace, in MiniMalloc's form or as RMM's log. */
#ifndef TOOLS_REPLAY_TRACE_H
#define TOOLS_REPLAY_TRACE_H

#include "tools/failure.h"

#include <stdbool.h>

typedef struct trace_block {
    uint64_t bytes;
    uint32_t tag;
    uint32_t line;
} trace_block;

typedef struct trace_event {
    int64_t time;
    uint32_t block;
    uint16_t stream;
    bool is_allocation;
} trace_event;

typedef struct trace {
    trace_block *blocks;
    trace_event *events; /* in the order of play; their times never fall */
    char **tags;         /* tag 0 is "", for none */
    size_t block_count, event_count, tag_count, stream_count;
    size_t logged_failures; /* of the program itself, which are not played */
    bool is_in_microseconds;
    uint64_t peak_live_bytes; /* at most UINT64_MAX */
    size_t events_to_peak;
} trace;

/* Whatever it returns, the trace must be closed. */
exit_status trace_read(const char *path, trace *read);
void trace_close(trace *t);

#endif
