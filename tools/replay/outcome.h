/* What a replay found. */
#ifndef TOOLS_REPLAY_OUTCOME_H
#define TOOLS_REPLAY_OUTCOME_H

#include "tools/replay/player.h"

#include <stdio.h>

#define MOST_HOLDERS 100

typedef struct outcome {
    const char *path;
    const trace *trace;
    player_settings settings;
    bool has_budget;
    portmem_pool_stats totals; /* at the end, or at the failure */
    portmem_pool_failure failure;
    char failure_text[2048];

    /* The moment of the failure, or else of the most live bytes. */
    size_t events_to_moment;
    int64_t moment_time;
    portmem_pool_stats ledger;
    portmem_pool_holder holders[MOST_HOLDERS];
    uint64_t holder_count; /* of those above */

    bool has_smallest_budget;
    uint64_t smallest_budget_bytes;
} outcome;

typedef struct figure {
    const char *name;
    const char *key; /* in JSON */
    uint64_t bytes;
} figure;

#define LEDGER_LINES 6

static inline figure ledger_line(const portmem_pool_stats *ledger, size_t index) {
    const figure lines[LEDGER_LINES] = {
        {"live", "live_bytes", ledger->live_bytes},
        {"rounding", "rounding_bytes", ledger->rounding_bytes},
        {"pending", "pending_bytes", ledger->pending_bytes},
        {"cached", "cached_bytes", ledger->cached_bytes},
        {"stranded", "stranded_bytes", ledger->stranded_bytes},
        {"reserved", "reserved_bytes", ledger->reserved_bytes},
    };
    return lines[index];
}

/* page.c: plays the trace again, to chart it. */
exit_status write_page(const outcome *found, FILE *page);

#endif
