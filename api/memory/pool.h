/* A context's device memory, as the rest of the library sees it. Thread-safe. */
#ifndef PM_API_MEMORY_POOL_H
#define PM_API_MEMORY_POOL_H

#include "backends/backend.h"

#include <portmem/pool.h>

typedef struct pm_pool pm_pool;

typedef struct pm_pool_settings {
    uint64_t budget_bytes; /* 0 for the default */
} pm_pool_settings;

/* The memory behind a handle. */
typedef struct pm_region {
    pm_address address;
    uint64_t bytes;
} pm_region;

portmem_status pm_pool_create(pm_device *device, const pm_pool_settings *settings, pm_pool **pool);

/* The context's queues have finished. NULL is allowed. */
void pm_pool_destroy(pm_pool *pool);

/* A handle for memory that stays the caller's. */
portmem_status pm_pool_wrap(pm_pool *pool, pm_memory memory, uint64_t bytes,
                            portmem_buffer *buffer);

/* `name` is the buffer's role, for the message. */
portmem_status pm_pool_find(pm_pool *pool, portmem_buffer buffer, const char *name,
                            pm_region *region);

#endif
