/* Live bytes by tag, and their growth. */
#ifndef PM_API_MEMORY_TAGS_H
#define PM_API_MEMORY_TAGS_H

#include "base/map.h"

#include <portmem/pool.h>

/* A tag's bytes at the end of a step. */
typedef struct pm_level {
    uint64_t step;
    uint64_t bytes;
} pm_level;

/* The first and the latest of the steps that changed a tag's bytes. */
typedef struct pm_history {
    pm_level first, latest;
    uint64_t changes;
    uint64_t highest_bytes;
    uint64_t passed_bytes; /* the highest level from which it has fallen back to the first */
} pm_history;

typedef struct pm_tag {
    struct pm_tag *next;
    uint64_t bytes;
    uint64_t count;
    uint64_t step; /* of its latest allocation or free, which `history` does not have yet */
    pm_history history;
    const char *name; /* `key`, made valid UTF-8 */
    char key[];
} pm_tag;

/* All zeros is an empty table. A tag lasts as long as the table. */
typedef struct pm_tags {
    pm_map by_hash;
    pm_tag *all;
    pm_tag *recent;
    pm_tag *untagged;
    uint64_t step;
} pm_tags;

/* NULL and "" give the tag "untagged". */
portmem_status pm_tags_find(pm_tags *tags, const char *key, pm_tag **tag);

void pm_tag_close_step(const pm_tags *tags, pm_tag *tag);

static inline void pm_tag_add(const pm_tags *tags, pm_tag *tag, uint64_t bytes) {
    if (tag->step != tags->step)
        pm_tag_close_step(tags, tag);
    tag->bytes += bytes;
    tag->count++;
}

static inline void pm_tag_subtract(const pm_tags *tags, pm_tag *tag, uint64_t bytes) {
    if (tag->step != tags->step)
        pm_tag_close_step(tags, tag);
    tag->bytes -= bytes;
    tag->count--;
}

/* Fills in the largest holders, largest first, and returns the number of all. */
uint64_t pm_tags_rank(pm_tags *tags, portmem_pool_holder *holders, uint64_t capacity);

void pm_tags_destroy(pm_tags *tags);

#endif
