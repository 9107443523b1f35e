/* The tuning records that a context has looked up. Thread-safe. */
#ifndef PM_API_OPS_TUNING_H
#define PM_API_OPS_TUNING_H

#include "planner/schedule.h"

#include <pthread.h>

typedef struct pm_tuning_cache {
    pthread_mutex_t lock;
    struct pm_known_class *classes;
} pm_tuning_cache;

void pm_tuning_cache_init(pm_tuning_cache *cache);
void pm_tuning_cache_destroy(pm_tuning_cache *cache);

/* PORTMEM_ENGINE_AUTO without a record. Here and below, the plan needs only its context, operator,
 * request and problem. */
portmem_engine pm_tuning_fastest_engine(const portmem_plan *plan);

/* Sets `fastest` to the index of the candidate that a record prefers, if one does, and says which
 * kind of record that was. */
portmem_tuning_source pm_tuning_look_up(const portmem_plan *plan, const pm_candidates *candidates,
                                        uint32_t *fastest);

#endif
