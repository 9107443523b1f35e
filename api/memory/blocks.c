/* The placement core: segments, cut into blocks that split and merge. */
#include "api/memory/state.h"
#include "base/arithmetic.h"

#include <stdlib.h>

static void file_block(pm_pool *pool, pm_lane *lane, pm_block *block) {
    const pm_segment *segment = block->segment;
    bool is_tail = !block->after && pool->pages;
    pm_vacancy vacancy = is_tail || pm_block_is_whole(block) ? PM_EMPTIES : PM_HOLES;
    if (is_tail)
        lane = &pool->common;
    else if (segment->owner)
        lane = segment->owner;
    pm_free_index_add(&lane->free[vacancy][segment->shelf], block);
}

pm_block *pm_segment_attach(pm_pool *pool, pm_segment *segment, pm_lane *lane) {
    pm_block *block = pm_records_take(&pool->records);
    *block = (pm_block){.number = block->number, .segment = segment, .bytes = segment->bytes};
    segment->first = block;
    segment->owner = pool->has_exclusive_slabs ? lane : NULL;
    segment->previous = NULL;
    segment->next = pool->segments;
    if (segment->next)
        segment->next->previous = segment;
    pool->segments = segment;
    file_block(pool, lane, block);
    return block;
}

void pm_segment_detach(pm_pool *pool, pm_segment *segment) {
    pm_free_index_remove(segment->first);
    pm_records_give(&pool->records, segment->first);
    *(segment->previous ? &segment->previous->next : &pool->segments) = segment->next;
    if (segment->next)
        segment->next->previous = segment->previous;
    free(segment);
}

void pm_segment_hand_over(pm_pool *pool, pm_segment *segment, pm_lane *lane) {
    segment->owner = lane;
    for (pm_block *block = segment->first; block; block = block->after) {
        if (pm_block_is_free(block)) {
            pm_free_index_remove(block);
            file_block(pool, lane, block);
        }
    }
}

static uint64_t open_waits(const pm_pool *pool, const pm_lane *lane, const pm_block *block) {
    return block->waits.lanes & ~lane->sole_bit ? pm_waits_open(pool, lane, block->waits) : 0;
}

bool pm_block_is_within_reach(const pm_pool *pool, const pm_lane *lane, const pm_block *block) {
    uint64_t open = open_waits(pool, lane, block);
    return open == 0 || pm_lanes_capturing(pool, open) == 0;
}

pm_block *pm_block_fit(const pm_pool *pool, const pm_free_index *index, const pm_demand *demand) {
    pm_block *block = index->rows ? pm_free_index_fit(index, demand->bytes) : NULL;
    return block && pm_block_is_within_reach(pool, demand->lane, block) ? block : NULL;
}

static void split(pm_pool *pool, pm_lane *lane, pm_block *block, uint64_t bytes) {
    pm_block *rest = pm_records_take(&pool->records);
    rest->segment = block->segment;
    rest->offset = block->offset + bytes;
    rest->bytes = block->bytes - bytes;
    rest->waits = block->waits;
    rest->before = block;
    rest->after = block->after;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    file_block(pool, lane, rest);
}

portmem_status pm_block_take(pm_pool *pool, pm_lane *lane, pm_block *block, uint64_t bytes) {
    uint64_t open = open_waits(pool, lane, block);
    if (open)
        PM_TRY(pm_lane_follow(pool, lane, open));
    if (block->segment->owner && block->segment->owner != lane)
        pm_segment_hand_over(pool, block->segment, lane);
    pm_free_index_remove(block);
    if (block->bytes > bytes)
        split(pool, lane, block, bytes);
    block->waits.lanes = lane->bit;
    return PORTMEM_OK;
}

/* Joins `right` to the block before it. */
static void absorb(pm_pool *pool, pm_block *left, pm_block *right) {
    left->bytes += right->bytes;
    left->after = right->after;
    if (left->after)
        left->after->before = left;
    pm_records_give(&pool->records, right);
}

void pm_block_put_back(pm_pool *pool, pm_lane *lane, pm_block *block, pm_waits waits) {
    pm_block *rest = block->after;
    if (pm_block_is_free(rest)) {
        pm_free_index_remove(rest);
        absorb(pool, block, rest);
    }
    block->waits = waits;
    file_block(pool, lane, block);
}

void pm_block_give(pm_pool *pool, pm_lane *lane, pm_block *block) {
    /* A neighbour's wait that this lane has already passed is covered by the wait for this lane. */
    uint64_t lanes = block->waits.lanes | lane->bit;
    pm_block *before = block->before, *after = block->after;
    if (pm_block_is_free(after)) {
        lanes |= open_waits(pool, lane, after);
        pm_free_index_remove(after);
        absorb(pool, block, after);
    }
    if (pm_block_is_free(before)) {
        lanes |= open_waits(pool, lane, before);
        pm_free_index_remove(before);
        absorb(pool, before, block);
        block = before;
    }
    block->waits = (pm_waits){lanes, ++pool->clock};
    file_block(pool, lane, block);
}

bool pm_miss_repeats(pm_pool *pool, uint64_t bytes) {
    /* Tiny buffers may differ from one round to the next. */
    uint64_t hash = pm_hash(pm_hash(bytes) + pool->stats.live_bytes / PM_KIB(64));
    uint32_t *entry = &pool->misses[hash % PM_REMEMBERED_MISSES], earlier = *entry;
    *entry = (uint32_t)(hash >> 32);
    return *entry == earlier;
}

pm_free_walk pm_free_walk_start(const pm_pool *pool, uint64_t min_bytes) {
    return (pm_free_walk){.lane = &pool->common, .min_bytes = min_bytes};
}

pm_block *pm_free_walk_next(pm_free_walk *walk) {
    while (!walk->upcoming) {
        if (walk->index == PM_VACANCY_COUNT * PM_SHELF_COUNT) {
            if (!walk->lane->next)
                return NULL;
            walk->lane = walk->lane->next;
            walk->index = 0;
        }
        unsigned index = walk->index++;
        walk->upcoming = pm_free_index_first(
            &walk->lane->free[index / PM_SHELF_COUNT][index % PM_SHELF_COUNT], walk->min_bytes);
    }
    pm_block *block = walk->upcoming;
    walk->upcoming = pm_free_index_next(block);
    return block;
}
