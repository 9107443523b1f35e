/* The context's memory pool. These calls are thread-safe. */
#ifndef PORTMEM_POOL_H
#define PORTMEM_POOL_H

#include <portmem/buffer.h>

typedef struct portmem_pool_stats {
    uint32_t struct_size;
    uint32_t reserved;
    uint64_t budget_bytes;
    uint64_t live_bytes;     /* as requested, before rounding */
    uint64_t reserved_bytes; /* held from the driver; never above the budget */
    uint64_t peak_live_bytes;
    uint64_t peak_reserved_bytes;
} portmem_pool_stats;
#define PORTMEM_POOL_STATS(...) PORTMEM_STRUCT(portmem_pool_stats, __VA_ARGS__)

PORTMEM_API portmem_status portmem_pool_get_stats(portmem_context *context,
                                                  portmem_pool_stats *stats);

#endif
