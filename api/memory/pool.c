/* One driver allocation for each buffer, under a budget. */
#include "api/memory/pool.h"

#include "api/context.h"
#include "api/structs.h"
#include "base/size.h"
#include "base/system.h"

#include <stdlib.h>

typedef struct slot {
    portmem_buffer handle; /* 0 while free */
    pm_region region;
    bool is_owned;
} slot;

struct pm_pool {
    pm_device *device;
    pthread_mutex_t lock;
    slot *slots;
    uint32_t slot_count;
    portmem_pool_stats stats;
};

static uint64_t default_budget(pm_device *device) {
    uint64_t bytes = device->info.global_memory_bytes;
    if (device->backend->free_bytes)
        device->backend->free_bytes(device, &bytes);
    uint64_t host = device->info.shares_host_memory ? pm_system_available_memory() : 0;
    if (host > 0 && host < bytes)
        bytes = host;
    return bytes - bytes / 16;
}

portmem_status pm_pool_create(pm_device *device, const pm_pool_settings *settings, pm_pool **pool) {
    pm_pool *created = calloc(1, sizeof *created);
    if (!created)
        return PM_NO_HOST_MEMORY("a pool");
    created->device = device;
    created->stats.budget_bytes =
        settings->budget_bytes ? settings->budget_bytes : default_budget(device);
    pthread_mutex_init(&created->lock, NULL);
    *pool = created;
    return PORTMEM_OK;
}

static void release_slot(pm_pool *pool, slot *s) {
    if (s->is_owned) {
        pool->device->backend->release(pool->device, s->region.address.memory);
        pool->stats.live_bytes -= s->region.bytes;
        pool->stats.reserved_bytes -= s->region.bytes;
    }
    *s = (slot){0};
}

void pm_pool_destroy(pm_pool *pool) {
    if (!pool)
        return;
    for (uint32_t i = 0; i < pool->slot_count; i++)
        release_slot(pool, &pool->slots[i]);
    pthread_mutex_destroy(&pool->lock);
    free(pool->slots);
    free(pool);
}

static portmem_status add_slot(pm_pool *pool, slot added, portmem_buffer *buffer) {
    static _Atomic uint32_t generation;
    uint32_t index = 0;
    while (index < pool->slot_count && pool->slots[index].handle)
        index++;
    if (index == pool->slot_count) {
        slot *grown = realloc(pool->slots, (index + 1) * sizeof *grown);
        if (!grown)
            return PM_NO_HOST_MEMORY("a buffer's record");
        pool->slots = grown;
        pool->slot_count++;
    }
    *buffer = added.handle = (uint64_t)++generation << 32 | index;
    pool->slots[index] = added;
    return PORTMEM_OK;
}

static portmem_status find_slot(pm_pool *pool, portmem_buffer buffer, const char *name,
                                slot **found) {
    uint32_t index = (uint32_t)buffer;
    if (buffer == 0 || index >= pool->slot_count || pool->slots[index].handle != buffer)
        return PM_FAIL(PORTMEM_ERROR_INVALID_BUFFER,
                       "%s is not a live buffer of this context: it was freed, or is another's",
                       name);
    *found = &pool->slots[index];
    return PORTMEM_OK;
}

portmem_status pm_pool_wrap(pm_pool *pool, pm_memory memory, uint64_t bytes,
                            portmem_buffer *buffer) {
    pthread_mutex_lock(&pool->lock);
    portmem_status status = add_slot(pool, (slot){.region = {{memory, 0}, bytes}}, buffer);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

portmem_status pm_pool_find(pm_pool *pool, portmem_buffer buffer, const char *name,
                            pm_region *region) {
    slot *found;
    pthread_mutex_lock(&pool->lock);
    portmem_status status = find_slot(pool, buffer, name, &found);
    if (status == PORTMEM_OK)
        *region = found->region;
    pthread_mutex_unlock(&pool->lock);
    return status;
}

static portmem_status allocate(pm_pool *pool, uint64_t bytes, const char *tag,
                               portmem_buffer *buffer) {
    pm_device *device = pool->device;
    portmem_pool_stats *stats = &pool->stats;
    if (bytes > stats->budget_bytes - stats->reserved_bytes)
        return PM_FAIL(PORTMEM_ERROR_OUT_OF_MEMORY,
                       "%s needs %s, but the budget is %s and %s is in use", tag,
                       PM_SIZE_TEXT(bytes), PM_SIZE_TEXT(stats->budget_bytes),
                       PM_SIZE_TEXT(stats->reserved_bytes));
    if (bytes > device->info.max_allocation_bytes)
        return PM_FAIL(PORTMEM_ERROR_OUT_OF_MEMORY,
                       "%s needs %s, but the device's largest allocation is %s", tag,
                       PM_SIZE_TEXT(bytes), PM_SIZE_TEXT(device->info.max_allocation_bytes));
    slot added = {.region.bytes = bytes, .is_owned = bytes > 0};
    if (added.is_owned)
        PM_TRY(device->backend->allocate(device, bytes, &added.region.address.memory));
    stats->live_bytes = stats->reserved_bytes += bytes;
    if (stats->live_bytes > stats->peak_live_bytes)
        stats->peak_reserved_bytes = stats->peak_live_bytes = stats->live_bytes;
    portmem_status status = add_slot(pool, added, buffer);
    if (status != PORTMEM_OK)
        release_slot(pool, &added);
    return status;
}

portmem_status portmem_buffer_allocate(portmem_queue *queue, uint64_t size_bytes, const char *tag,
                                       portmem_buffer *buffer) {
    PM_REQUIRE(buffer);
    *buffer = 0;
    PM_REQUIRE(queue);
    pm_pool *pool = queue->context->pool;
    pthread_mutex_lock(&pool->lock);
    portmem_status status = allocate(pool, size_bytes, tag ? tag : "a buffer", buffer);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

portmem_status portmem_buffer_free(portmem_queue *queue, portmem_buffer buffer) {
    PM_REQUIRE(queue);
    if (buffer == 0)
        return PORTMEM_OK;
    pm_pool *pool = queue->context->pool;
    slot *found;
    pthread_mutex_lock(&pool->lock);
    portmem_status status = find_slot(pool, buffer, "buffer", &found);
    if (status == PORTMEM_OK)
        release_slot(pool, found);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

portmem_status portmem_buffer_get_size(portmem_context *context, portmem_buffer buffer,
                                       uint64_t *size_bytes) {
    PM_REQUIRE(context);
    PM_REQUIRE(size_bytes);
    pm_region region;
    PM_TRY(pm_pool_find(context->pool, buffer, "buffer", &region));
    *size_bytes = region.bytes;
    return PORTMEM_OK;
}

portmem_status portmem_pool_get_stats(portmem_context *context, portmem_pool_stats *stats) {
    PM_REQUIRE(context);
    pthread_mutex_lock(&context->pool->lock);
    portmem_pool_stats now = context->pool->stats;
    pthread_mutex_unlock(&context->pool->lock);
    return PM_STRUCT_WRITE(stats, &now);
}
