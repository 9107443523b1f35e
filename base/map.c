/* Open addressing with linear probing, at most half full. */
#include "base/map.h"

#include "base/error.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

typedef struct pm_map_entry {
    uint64_t key;
    uint64_t value;
} entry;

/* The key's entry, or the empty one where it would go. */
static entry *locate(const pm_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = pm_hash(key) & mask;
    while (map->entries[at].key != 0 && map->entries[at].key != key)
        at = (at + 1) & mask;
    return &map->entries[at];
}

portmem_status pm_map_reserve(pm_map *map) {
    if (map->count < map->capacity / 2)
        return PORTMEM_OK;
    pm_map grown = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY,
                    .count = map->count};
    grown.entries = calloc(grown.capacity, sizeof(entry));
    if (!grown.entries)
        return PM_NO_HOST_MEMORY("a table");
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key != 0)
            *locate(&grown, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = grown;
    return PORTMEM_OK;
}

void pm_map_put(pm_map *map, uint64_t key, uint64_t value) {
    entry *found = locate(map, key);
    map->count += found->key == 0;
    *found = (entry){key, value};
}

uint64_t pm_map_get(const pm_map *map, uint64_t key) {
    return map->count > 0 ? locate(map, key)->value : 0;
}

void pm_map_remove(pm_map *map, uint64_t key) {
    entry *found = map->count > 0 ? locate(map, key) : NULL;
    if (!found || found->key == 0)
        return;
    /* Later entries of the run move up, so that no probe stops short of them. */
    size_t mask = map->capacity - 1, gap = (size_t)(found - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].key != 0; at = (at + 1) & mask) {
        size_t probes = (at - pm_hash(map->entries[at].key)) & mask;
        if (probes >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap] = (entry){0};
    map->count--;
}

void pm_map_destroy(pm_map *map) {
    free(map->entries);
    *map = (pm_map){0};
}
