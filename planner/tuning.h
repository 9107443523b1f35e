/* Tuning records as text, and the choice that one makes among a problem's candidates.
 *
 *     portmem tuning 1
 *     device BACKEND NAME, COUNT multiprocessors
 *     driver VERSION
 *     problem CLASS
 *     engine NAME      of the fastest candidate
 *     tile NAME        one line for each timed candidate, fastest first
 *     check HASH       FNV-1a of the lines above, as 16 hexadecimal digits
 *
 * Records may follow each other, with empty lines and # comments between them. */
#ifndef PM_PLANNER_TUNING_H
#define PM_PLANNER_TUNING_H

#include "planner/schedule.h"

#define PM_MAX_RECORD_BYTES 4096

typedef struct pm_tuning_key {
    char device[192];
    char driver[128];
    char problem[320];
} pm_tuning_key;

typedef struct pm_tuning_record {
    pm_tuning_key key;
    uint32_t tile_count;
    char tiles[PM_MAX_CANDIDATES][64];
    portmem_engine engine;
} pm_tuning_record;

/* The records that ship with the library: tuning_defaults.txt. */
extern const char pm_source_tuning_defaults[];

/* `problem_class` is the operator's; the request adds what else changes the candidates. */
pm_tuning_key pm_tuning_key_make(const pm_request *request, const char *problem_class);

/* The size of a class: an extent rounded down to a power of two. */
int64_t pm_tuning_size_class(int64_t extent);

/* Gives the text's length. */
size_t pm_tuning_write(const pm_tuning_record *record, char text[PM_MAX_RECORD_BYTES]);

/* Reads the next record, and moves `text` past it. Past the last, the record has no tiles. */
portmem_status pm_tuning_read(const char **text, pm_tuning_record *record);

/* The last record of `text` for the key's device and problem, under any driver. If there is none,
 * the record has no tiles. */
portmem_status pm_tuning_find_default(const char *text, const pm_tuning_key *key,
                                      pm_tuning_record *record);

/* The index of the fastest candidate; -1 if the record cannot tell. */
int pm_tuning_choose(const pm_tuning_record *record, const pm_candidates *candidates);

#endif
