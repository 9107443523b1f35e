/* A hash map between 64-bit values. The key 0 is not allowed. All zeros is an empty map. */
#ifndef PM_BASE_MAP_H
#define PM_BASE_MAP_H

#include <portmem/core.h>
#include <stdbool.h>

typedef struct pm_map {
    struct pm_map_entry *entries;
    size_t capacity; /* 0, or a power of two */
    size_t count;
} pm_map;

/* Spreads a key's bits over the whole word. */
static inline uint64_t pm_hash(uint64_t key) {
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

/* Makes room for one more entry, so that pm_map_put() cannot fail. */
portmem_status pm_map_reserve(pm_map *map);

/* Adds the key, or replaces its value. */
void pm_map_put(pm_map *map, uint64_t key, uint64_t value);

/* 0 for a key that is absent. */
uint64_t pm_map_get(const pm_map *map, uint64_t key);

void pm_map_remove(pm_map *map, uint64_t key);
void pm_map_destroy(pm_map *map);

#endif
