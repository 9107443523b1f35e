#include "planner/tuning.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_VERSION "1"
#define CHECK_BYTES 17

/* A driver's text must not break a record's lines, nor keep it out of the defaults, which are
 * ASCII. */
static void make_printable(char *text) {
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

pm_tuning_key pm_tuning_key_make(const pm_request *request, const char *problem_class) {
    const portmem_device_info *device = request->device;
    pm_tuning_key key = {0};
    snprintf(key.device, sizeof key.device, "%s %s, %u multiprocessors",
             portmem_backend_name(device->backend), device->name, device->multiprocessors);
    snprintf(key.driver, sizeof key.driver, "%s", device->driver_version);
    snprintf(key.problem, sizeof key.problem, "%s engine=%s math=%u workspace=%s", problem_class,
             portmem_engine_name(request->engine), request->math,
             request->workspace_limit_bytes > 0 ? "some" : "none");
    make_printable(key.device);
    make_printable(key.driver);
    return key;
}

int64_t pm_tuning_size_class(int64_t extent) {
    return extent > 0 ? INT64_C(1) << (63 - __builtin_clzll((uint64_t)extent)) : 0;
}

static void write_check(const char *lines, size_t bytes, char check[CHECK_BYTES]) {
    snprintf(check, CHECK_BYTES, "%016" PRIx64, pm_hash_bytes(lines, bytes));
}

size_t pm_tuning_write(const pm_tuning_record *record, char text[PM_MAX_RECORD_BYTES]) {
    _Static_assert(sizeof *record + 8 * (PM_MAX_CANDIDATES + 10) < PM_MAX_RECORD_BYTES,
                   "the fields and their labels always fit");
    const pm_tuning_key *key = &record->key;
    size_t used = 0;
#define APPEND(...) used += (size_t)snprintf(text + used, PM_MAX_RECORD_BYTES - used, __VA_ARGS__)
    APPEND("portmem tuning " FORMAT_VERSION "\ndevice %s\ndriver %s\nproblem %s\n", key->device,
           key->driver, key->problem);
    APPEND("engine %s\n", portmem_engine_name(record->engine));
    for (uint32_t i = 0; i < record->tile_count; i++)
        APPEND("tile %s\n", record->tiles[i]);
    char check[CHECK_BYTES];
    write_check(text, used, check);
    APPEND("check %s\n", check);
#undef APPEND
    return used;
}

/* Takes a whole line that starts with `label`, if that is next. */
static bool take_line(const char **text, const char *label, char *value, size_t size) {
    if (strncmp(*text, label, strlen(label)) != 0)
        return false;
    const char *start = *text + strlen(label);
    size_t length = strcspn(start, "\n");
    if (length >= size || start[length] != '\n')
        return false;
    memcpy(value, start, length);
    value[length] = '\0';
    *text = start + length + 1;
    return true;
}

#define TAKE(label, value) take_line(text, label " ", value, sizeof(value))

portmem_status pm_tuning_read(const char **text, pm_tuning_record *record) {
    *record = (pm_tuning_record){0};
    for (*text += strspn(*text, "\n"); **text == '#'; *text += strspn(*text, "\n"))
        *text += strcspn(*text, "\n");
    if (!**text)
        return PORTMEM_OK;
    const char *start = *text;
    char version[16], engine[16] = "", check[CHECK_BYTES], expected[CHECK_BYTES];
    if (!TAKE("portmem tuning", version))
        return PM_INVALID("it is no tuning record");
    make_printable(version);
    if (strcmp(version, FORMAT_VERSION) != 0)
        return PM_INVALID("it has version %s, and portmem %s reads version " FORMAT_VERSION,
                          version, portmem_version());
    pm_tuning_key *key = &record->key;
    bool has_key = TAKE("device", key->device) && TAKE("driver", key->driver) &&
                   TAKE("problem", key->problem) && TAKE("engine", engine);
    for (portmem_engine known = 0; portmem_engine_name(known); known++)
        if (strcmp(engine, portmem_engine_name(known)) == 0)
            record->engine = known;
    uint32_t count = 0;
    while (count < PM_MAX_CANDIDATES && TAKE("tile", record->tiles[count]))
        count++;
    write_check(start, (size_t)(*text - start), expected);
    if (!has_key || count == 0 || !TAKE("check", check) || strcmp(check, expected) != 0)
        return PM_INVALID("it is damaged");
    record->tile_count = count;
    return PORTMEM_OK;
}

portmem_status pm_tuning_find_default(const char *text, const pm_tuning_key *key,
                                      pm_tuning_record *record) {
    record->tile_count = 0;
    for (pm_tuning_record next;;) {
        PM_TRY(pm_tuning_read(&text, &next));
        if (next.tile_count == 0)
            return PORTMEM_OK;
        if (strcmp(next.key.device, key->device) == 0 &&
            strcmp(next.key.problem, key->problem) == 0)
            *record = next;
    }
}

/* Prepared weights serve every batch and extent, whichever record applies to each. */
static bool prepare_alike(const pm_schedule *a, const pm_schedule *b) {
    const pm_step *left = &a->prepare, *right = &b->prepare;
    if (a->prepared_weight_bytes != b->prepared_weight_bytes)
        return false;
    return a->prepared_weight_bytes == 0 ||
           (left->variant.program == right->variant.program &&
            strcmp(left->variant.defines, right->variant.defines) == 0 &&
            memcmp(left->parameters, right->parameters, sizeof left->parameters) == 0);
}

static uint32_t rank_of(const pm_tuning_record *record, const pm_schedule *schedule) {
    uint32_t rank = 0;
    while (rank < record->tile_count && strcmp(record->tiles[rank], schedule->tile) != 0)
        rank++;
    return rank;
}

int pm_tuning_choose(const pm_tuning_record *record, const pm_candidates *candidates) {
    const pm_schedule *schedules = candidates->schedules;
    /* Nothing was shown to beat a first choice that was never timed. */
    if (candidates->count == 0 || rank_of(record, &schedules[0]) == record->tile_count)
        return -1;
    uint32_t best = 0;
    for (uint32_t i = 1; i < candidates->count; i++)
        if (rank_of(record, &schedules[i]) < rank_of(record, &schedules[best]) &&
            prepare_alike(&schedules[i], &schedules[0]))
            best = i;
    return (int)best;
}
