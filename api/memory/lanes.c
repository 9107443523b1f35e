/* Orders the reuse of memory between queues.
 *
 * A free makes no driver call: it stamps the block with the lanes that used it, and with the pool's
 * clock. Only when another queue takes the block is an event recorded. That event comes after the
 * free, so it covers the block's work, and that of every block freed before. */
#include "api/memory/state.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared */
#define FOR_EACH_LANE(lane, pool, bits)                                                            \
    for (pm_lane *lane = (pool)->common.next; (lane); (lane) = (lane)->next)                       \
        if ((lane)->bit & (bits))
/* NOLINTEND(bugprone-macro-parentheses) */

static unsigned lowest_bit(uint64_t bits) {
    return (unsigned)__builtin_ctzll(bits);
}

/* Brings what is derived from a bit's lanes up to date. */
static void refresh(pm_pool *pool, uint64_t bit) {
    uint64_t done_until = UINT64_MAX, count = 0;
    FOR_EACH_LANE(lane, pool, bit) {
        done_until = pm_least(done_until, lane->done_until);
        count++;
    }
    pool->done_until[lowest_bit(bit)] = done_until;
    FOR_EACH_LANE(lane, pool, bit) {
        lane->sole_bit = count == 1 ? bit : 0;
    }
}

static void note_done(pm_pool *pool, pm_lane *lane, uint64_t time) {
    lane->done_until = pm_most(lane->done_until, time);
    refresh(pool, lane->bit);
}

static uint64_t least_used_bit(const pm_pool *pool) {
    size_t users[PM_LANE_BITS] = {0}, best = 0;
    FOR_EACH_LANE(lane, pool, UINT64_MAX) {
        users[lowest_bit(lane->bit)]++;
    }
    for (size_t i = 1; i < PM_LANE_BITS; i++)
        if (users[i] < users[best])
            best = i;
    return UINT64_C(1) << best;
}

portmem_status pm_lane_open(pm_pool *pool, pm_stream *stream, pm_lane **lane) {
    pm_lane *opened = calloc(1, sizeof *opened);
    if (!opened)
        return PM_NO_HOST_MEMORY("a queue");
    pthread_mutex_lock(&pool->lock);
    opened->stream = stream;
    opened->bit = least_used_bit(pool);
    opened->next = pool->common.next;
    pool->common.next = opened;
    note_done(pool, opened, pool->clock);
    pthread_mutex_unlock(&pool->lock);
    *lane = opened;
    return PORTMEM_OK;
}

static void give_up_blocks(pm_pool *pool, pm_lane *lane) {
    for (pm_segment *segment = pool->segments; segment; segment = segment->next)
        if (segment->owner == lane)
            segment->owner = &pool->common;
    for (int vacancy = 0; vacancy < PM_VACANCY_COUNT; vacancy++) {
        for (int shelf = 0; shelf < PM_SHELF_COUNT; shelf++) {
            for (pm_block *block; (block = pm_free_index_first(&lane->free[vacancy][shelf], 0));) {
                pm_free_index_remove(block);
                pm_free_index_add(&pool->common.free[vacancy][shelf], block);
            }
        }
    }
}

void pm_lane_close(pm_pool *pool, pm_lane *lane) {
    pthread_mutex_lock(&pool->lock);
    pm_lane **link = &pool->common.next;
    while (*link != lane)
        link = &(*link)->next;
    *link = lane->next;
    refresh(pool, lane->bit);
    give_up_blocks(pool, lane);
    pthread_mutex_unlock(&pool->lock);
    if (lane->marker)
        pool->device->backend->event_destroy(pool->device, lane->marker);
    free(lane);
}

bool pm_lane_is_awaited(pm_pool *pool, const pm_lane *lane) {
    bool is_awaited = false;
    pthread_mutex_lock(&pool->lock);
    for (const pm_segment *segment = pool->segments; segment; segment = segment->next)
        for (const pm_block *block = segment->first; block; block = block->after)
            is_awaited |= block->waits.lanes & lane->bit &&
                          (block->handle || block->waits.until > lane->done_until);
    pthread_mutex_unlock(&pool->lock);
    return is_awaited;
}

portmem_status pm_lane_finish(pm_pool *pool, pm_lane *lane) {
    pthread_mutex_lock(&pool->lock);
    uint64_t start = pool->clock;
    pthread_mutex_unlock(&pool->lock);
    PM_TRY(pool->device->backend->stream_finish(pool->device, lane->stream));
    pthread_mutex_lock(&pool->lock);
    note_done(pool, lane, start);
    pthread_mutex_unlock(&pool->lock);
    return PORTMEM_OK;
}

void pm_lane_expose(pm_lane *lane) {
    atomic_store(&lane->is_exposed, true);
}

bool pm_lane_is_capturing(const pm_pool *pool, const pm_lane *lane) {
    const pm_backend *backend = pool->device->backend;
    return backend->stream_is_capturing && atomic_load(&lane->is_exposed) &&
           backend->stream_is_capturing(pool->device, lane->stream);
}

uint64_t pm_lanes_capturing(const pm_pool *pool, uint64_t bits) {
    uint64_t capturing = 0;
    FOR_EACH_LANE(lane, pool, bits) {
        if (pm_lane_is_capturing(pool, lane))
            capturing |= lane->bit;
    }
    return capturing;
}

uint64_t pm_waits_open(const pm_pool *pool, const pm_lane *lane, pm_waits waits) {
    uint64_t open = waits.lanes & ~(lane ? lane->sole_bit : 0);
    for (uint64_t rest = open; rest; rest &= rest - 1) {
        unsigned at = lowest_bit(rest);
        if (pool->done_until[at] >= waits.until || (lane && lane->follows[at] >= waits.until))
            open &= ~(UINT64_C(1) << at);
    }
    return open;
}

portmem_status pm_lane_follow(pm_pool *pool, pm_lane *lane, uint64_t bits) {
    pm_device *device = pool->device;
    FOR_EACH_LANE(other, pool, bits) {
        if (other == lane)
            continue;
        pm_event *event;
        PM_TRY(device->backend->event_record(device, other->stream, &event));
        portmem_status status = device->backend->stream_wait(device, lane->stream, event);
        device->backend->event_destroy(device, event);
        PM_TRY(status);
    }
    for (; bits; bits &= bits - 1)
        lane->follows[lowest_bit(bits)] = pool->clock;
    return PORTMEM_OK;
}

/* Learns without waiting how far the lane has come, until it is past `time` or still busy. */
static portmem_status poll(pm_pool *pool, pm_lane *lane, uint64_t time) {
    pm_device *device = pool->device;
    while (lane->done_until < time) {
        if (!lane->marker) {
            pm_event *marker;
            PM_TRY(device->backend->event_record(device, lane->stream, &marker));
            lane->marker = marker;
            lane->marker_time = pool->clock;
        }
        bool is_done;
        PM_TRY(device->backend->event_is_done(device, lane->marker, &is_done));
        if (!is_done)
            break;
        device->backend->event_destroy(device, lane->marker);
        lane->marker = NULL;
        note_done(pool, lane, lane->marker_time);
    }
    return PORTMEM_OK;
}

portmem_status pm_waits_drain(pm_pool *pool, pm_waits waits, bool may_wait, bool *is_idle) {
    uint64_t open = pm_waits_open(pool, NULL, waits);
    *is_idle = open == 0;
    if (open == 0 || pm_lanes_capturing(pool, open))
        return PORTMEM_OK;
    FOR_EACH_LANE(lane, pool, open) {
        if (may_wait) {
            PM_TRY(pool->device->backend->stream_finish(pool->device, lane->stream));
            note_done(pool, lane, pool->clock);
        }
        PM_TRY(poll(pool, lane, waits.until));
    }
    *is_idle = pm_waits_open(pool, NULL, waits) == 0;
    return PORTMEM_OK;
}
