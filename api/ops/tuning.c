/* Keeps tuning records on disk, and finds them for plans. */
#include "api/ops/tuning.h"

#include "api/context.h"
#include "api/ops/plan.h"
#include "base/arithmetic.h"
#include "base/disk_cache.h"
#include "base/system.h"
#include "planner/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <portmem/tuning.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct pm_known_class {
    uint64_t hash; /* of its key */
    portmem_tuning_source source;
    pm_tuning_record *record; /* NULL if it has none */
    struct pm_known_class *next;
} pm_known_class;

void pm_tuning_cache_init(pm_tuning_cache *cache) {
    cache->classes = NULL;
    pthread_mutex_init(&cache->lock, NULL);
}

static void forget_classes(pm_tuning_cache *cache) {
    while (cache->classes) {
        pm_known_class *known = cache->classes;
        cache->classes = known->next;
        free(known->record);
        free(known);
    }
}

void pm_tuning_cache_destroy(pm_tuning_cache *cache) {
    forget_classes(cache);
    pthread_mutex_destroy(&cache->lock);
}

static pm_tuning_key key_of(const portmem_plan *plan) {
    char problem_class[PM_CLASS_BYTES];
    plan->operation->classify(plan->problem, problem_class);
    return pm_tuning_key_make(&plan->request, problem_class);
}

/* Of the text alone, so that a record keeps its name when the fields grow. */
static uint64_t hash_key(const pm_tuning_key *key) {
    char text[sizeof *key + 1];
    int length = snprintf(text, sizeof text, "%s\n%s\n%s", key->device, key->driver, key->problem);
    return pm_hash_bytes(text, (size_t)length);
}

static bool find_path(const pm_tuning_key *key, char path[PM_PATH_BYTES]) {
    char name[32];
    snprintf(name, sizeof name, "tuning/%016" PRIx64 ".txt", hash_key(key));
    return pm_cache_path(name, path, PM_PATH_BYTES);
}

static portmem_status parse_file(char *text, size_t bytes, const pm_tuning_key *key,
                                 pm_tuning_record *record) {
    text[bytes] = '\0';
    const char *cursor = text;
    PM_TRY(pm_tuning_read(&cursor, record));
    if (record->tile_count == 0)
        return PM_INVALID("it is empty or damaged");
    if (memcmp(&record->key, key, sizeof *key) != 0)
        return PM_INVALID("it is for another device or problem");
    return PORTMEM_OK;
}

static bool read_own_record(const pm_tuning_key *key, const pm_logger *logger,
                            pm_tuning_record *record) {
    char path[PM_PATH_BYTES];
    if (!find_path(key, path) || !pm_system_file_exists(path))
        return false;
    size_t bytes;
    char *text = pm_system_file_read(path, PM_MAX_RECORD_BYTES, &bytes);
    portmem_status status =
        text ? parse_file(text, bytes, key, record) : PM_INVALID("it cannot be read as one");
    free(text);
    if (status != PORTMEM_OK)
        pm_log(logger, PORTMEM_LOG_WARNING,
               "ignoring the tuning record %s: %s; `portmem tune` writes it anew", path,
               portmem_last_error());
    return status == PORTMEM_OK;
}

static portmem_tuning_source read_record(const pm_tuning_key *key, const pm_logger *logger,
                                         pm_tuning_record *record) {
    if (read_own_record(key, logger, record))
        return PORTMEM_TUNING_RECORD;
    if (pm_tuning_find_default(pm_source_tuning_defaults, key, record) == PORTMEM_OK &&
        record->tile_count > 0)
        return PORTMEM_TUNING_BUILT_IN;
    return PORTMEM_TUNING_NONE;
}

/* NULL without host memory, which only leaves the plan untuned. */
static const pm_known_class *find_class(portmem_context *context, const pm_tuning_key *key) {
    pm_tuning_cache *cache = &context->tuning;
    uint64_t hash = hash_key(key);
    for (const pm_known_class *known = cache->classes; known; known = known->next)
        if (known->hash == hash)
            return known;
    pm_known_class *added = malloc(sizeof *added);
    pm_tuning_record *record = malloc(sizeof *record);
    portmem_tuning_source source =
        added && record ? read_record(key, &context->device->logger, record) : PORTMEM_TUNING_NONE;
    if (source == PORTMEM_TUNING_NONE) {
        free(record);
        record = NULL;
    }
    if (added) {
        *added = (pm_known_class){hash, source, record, cache->classes};
        cache->classes = added;
    }
    return added;
}

portmem_engine pm_tuning_fastest_engine(const portmem_plan *plan) {
    if (!plan->operation->classify)
        return PORTMEM_ENGINE_AUTO;
    pm_tuning_key key = key_of(plan);
    pthread_mutex_lock(&plan->context->tuning.lock);
    const pm_known_class *known = find_class(plan->context, &key);
    portmem_engine engine = known && known->record ? known->record->engine : PORTMEM_ENGINE_AUTO;
    pthread_mutex_unlock(&plan->context->tuning.lock);
    return engine;
}

portmem_tuning_source pm_tuning_look_up(const portmem_plan *plan, const pm_candidates *candidates,
                                        uint32_t *fastest) {
    if (!plan->operation->classify)
        return PORTMEM_TUNING_NONE;
    pm_tuning_key key = key_of(plan);
    pthread_mutex_lock(&plan->context->tuning.lock);
    const pm_known_class *known = find_class(plan->context, &key);
    int index = known && known->record ? pm_tuning_choose(known->record, candidates) : -1;
    portmem_tuning_source source = index >= 0 ? known->source : PORTMEM_TUNING_NONE;
    pthread_mutex_unlock(&plan->context->tuning.lock);
    if (index >= 0)
        *fastest = (uint32_t)index;
    return source;
}

static portmem_status find_place(const portmem_plan *plan, pm_tuning_key *key,
                                 char path[PM_PATH_BYTES]) {
    if (!plan->operation->classify)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "%s cannot be tuned", plan->operation->name);
    *key = key_of(plan);
    if (!find_path(key, path))
        return PM_FAIL(PORTMEM_ERROR_FILE,
                       "tuning records have no folder: name one in PORTMEM_CACHE_DIR");
    return PORTMEM_OK;
}

portmem_status portmem_tuning_get_path(const portmem_plan *plan, char *path, size_t path_bytes) {
    PM_REQUIRE(plan);
    PM_REQUIRE(path);
    pm_tuning_key key;
    char found[PM_PATH_BYTES];
    PM_TRY(find_place(plan, &key, found));
    if (strlen(found) >= path_bytes)
        return PM_INVALID("path_bytes is %zu, but the path takes %zu", path_bytes,
                          strlen(found) + 1);
    memcpy(path, found, strlen(found) + 1);
    return PORTMEM_OK;
}

static portmem_status add_tile(const portmem_plan *plan, const char *tile,
                               pm_tuning_record *record) {
    for (uint32_t i = 0; tile && i < plan->candidate_count; i++) {
        if (strcmp(tile, plan->candidates[i].tile) == 0) {
            if (record->tile_count == 0)
                record->engine = plan->candidates[i].engine;
            memcpy(record->tiles[record->tile_count++], plan->candidates[i].tile,
                   sizeof *record->tiles);
            return PORTMEM_OK;
        }
    }
    return PM_INVALID("tiles[%u] is \"%s\", which is no candidate of the plan", record->tile_count,
                      tile ? tile : "(NULL)");
}

portmem_status portmem_tuning_store(const portmem_plan *plan, const char *const *tiles,
                                    uint32_t count) {
    PM_REQUIRE(plan);
    PM_REQUIRE(tiles);
    if (count == 0 || count > plan->candidate_count)
        return PM_INVALID("count is %u, but the plan has %u candidates", count,
                          plan->candidate_count);
    pm_tuning_record record = {0};
    for (uint32_t i = 0; i < count; i++)
        PM_TRY(add_tile(plan, tiles[i], &record));
    char path[PM_PATH_BYTES], text[PM_MAX_RECORD_BYTES];
    PM_TRY(find_place(plan, &record.key, path));
    if (!pm_system_file_replace(path, text, pm_tuning_write(&record, text)))
        return PM_FAIL(PORTMEM_ERROR_FILE,
                       "cannot write %s (%s): set PORTMEM_CACHE_DIR to a writable folder", path,
                       strerror(errno));
    pm_tuning_cache *cache = &plan->context->tuning;
    pthread_mutex_lock(&cache->lock);
    forget_classes(cache);
    pthread_mutex_unlock(&cache->lock);
    return PORTMEM_OK;
}
