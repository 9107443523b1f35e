/* Reads deviceQuery's output by its labels, wherever on a line they stand. */
#include "tools/pasted_text.h"
#include "tools/profile/formats.h"
#include "tools/table.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

typedef enum field {
    CAPABILITY,
    MINOR_REVISION,
    MEMORY,
    MULTIPROCESSORS,
    SHARED_PER_BLOCK,
    REGISTERS_PER_BLOCK,
    WARP_SIZE,
    THREADS_PER_BLOCK,
    THREADS_PER_SM,
    SHARED_PER_SM,
    GRID,
    CACHE,
    MEMORY_CLOCK,
    BUS_WIDTH,
    CLOCK,
    WATCHDOG,
    INTEGRATED,
    FIELDS
} field;

/* Every version prints the fields up to here. */
#define LAST_NEEDED THREADS_PER_BLOCK

typedef enum unit {
    WHOLE,
    VERSION,
    BYTES,
    MEGAHERTZ,
    YES_OR_NO
} unit;

#define MAX_LABELS 3

/* Today's label comes first. */
static const struct {
    const char *labels[MAX_LABELS];
    unit unit;
    double least, most;
} fields[FIELDS] = {
    [CAPABILITY] = {{"CUDA Capability Major/Minor version number", "Major revision number"},
                    VERSION,
                    1,
                    99},
    [MINOR_REVISION] = {{"Minor revision number"}, WHOLE, 0, 9},
    [MEMORY] = {{"Total amount of global memory"}, BYTES, 0x1p20, 0x1p48},
    [MULTIPROCESSORS] = {{"Multiprocessors", "Multiprocessors x Cores/MP = Cores"},
                         WHOLE,
                         1,
                         65536},
    [SHARED_PER_BLOCK] = {{"Total amount of shared memory per block"}, BYTES, 1024, 0x1p24},
    [REGISTERS_PER_BLOCK] = {{"Total number of registers available per block"},
                             WHOLE,
                             8192,
                             0x1p24},
    [WARP_SIZE] = {{"Warp size"}, WHOLE, 32, 32},
    [THREADS_PER_BLOCK] = {{"Maximum number of threads per block"}, WHOLE, 512, 65536},
    [THREADS_PER_SM] = {{"Maximum number of threads per multiprocessor"}, WHOLE, 512, 65536},
    [SHARED_PER_SM] = {{"Total shared memory per multiprocessor"}, BYTES, 1024, 0x1p24},
    [GRID] = {{"Max dimension size of a grid size (x,y,z)",
               "Maximum sizes of each dimension of a grid"},
              WHOLE,
              65535,
              0x1p32},
    [CACHE] = {{"L2 Cache Size"}, BYTES, 0, 0x1p40},
    [MEMORY_CLOCK] = {{"Memory Clock rate"}, MEGAHERTZ, 0, 1e6},
    [BUS_WIDTH] = {{"Memory Bus Width"}, WHOLE, 0, 1e6},
    [CLOCK] = {{"Clock rate", "GPU Clock Speed"}, MEGAHERTZ, 0, 1e6},
    [WATCHDOG] = {{"Run time limit on kernels"}, YES_OR_NO, 0, 1},
    [INTEGRATED] = {{"Integrated GPU sharing Host Memory", "Integrated"}, YES_OR_NO, 0, 1},
};

/* What the text says of one device. */
typedef struct section {
    char name[128];
    double values[FIELDS];
    const char *places[FIELDS]; /* NULL for a field that is missing */
} section;

static bool take_bytes(const char **cursor, double *value) {
    if (!take_words(cursor, "MBytes") && !take_words(cursor, "MB"))
        return take_words(cursor, "bytes");
    double exact;
    bool is_exact =
        take_words(cursor, "(") && take_number(cursor, &exact) && take_words(cursor, "bytes");
    *value = is_exact ? exact : *value * 0x1p20;
    return true;
}

/* NaN for a number in the wrong unit. False if no value follows, as in prose. */
static bool take_value(const char **cursor, unit kind, double *value) {
    bool has_colon = **cursor == ':';
    *cursor += strspn(*cursor, " :=|*");
    if (has_colon && **cursor == '\n' && isdigit((unsigned char)(*cursor)[strspn(*cursor, " \n")]))
        *cursor += strspn(*cursor, " \n");
    *cursor += strspn(*cursor, "( ");
    if (kind == YES_OR_NO) {
        *value = take_words(cursor, "Yes");
        return *value > 0 || take_words(cursor, "No");
    }
    if (!take_number(cursor, value))
        return false;
    if (kind == MEGAHERTZ && take_words(cursor, "GHz"))
        *value *= 1000;
    else if ((kind == MEGAHERTZ && !take_words(cursor, "MHz")) ||
             (kind == BYTES && !take_bytes(cursor, value)) ||
             ((kind == WHOLE || kind == BYTES) && *value != floor(*value)))
        *value = NAN;
    return true;
}

/* This one has its value before its label: "(132) Multiprocessors". */
static bool take_multiprocessors(const char **cursor, double *value) {
    const char *at = *cursor;
    if (!take_words(&at, "(") || !take_number(&at, value) || !take_words(&at, ") Multiprocessors"))
        return false;
    *cursor = at;
    return true;
}

/* FIELDS if none starts here. */
static field take_field(const char **cursor, double *value) {
    if (take_multiprocessors(cursor, value))
        return MULTIPROCESSORS;
    for (field f = 0; f < FIELDS; f++) {
        for (int i = 0; i < MAX_LABELS && fields[f].labels[i]; i++) {
            const char *at = *cursor;
            if (take_words(&at, fields[f].labels[i]) && take_value(&at, fields[f].unit, value)) {
                *cursor = at;
                return f;
            }
        }
    }
    return FIELDS;
}

/* Device 0: "GeForce GTX 570" */
static bool take_heading(const char **cursor, section *started) {
    const char *at = *cursor;
    double number;
    if (!take_words(&at, "Device") || !take_number(&at, &number) || !take_words(&at, ":"))
        return false;
    at += strspn(at, " ");
    size_t quotes = strspn(at, "\"");
    const char *end = at + quotes + strcspn(at + quotes, "\"\n");
    if (quotes == 0 && !strchr("\n", *end))
        return false;
    *started = (section){0};
    size_t length = 0;
    for (at += quotes; at < end && length + 1 < sizeof started->name; at++)
        if (*at != ' ' || (length > 0 && at + 1 < end && at[1] != ' '))
            started->name[length++] = *at;
    *cursor = end;
    return true;
}

static bool has_fields(const section *device) {
    for (field f = 0; f < FIELDS; f++)
        if (device->places[f])
            return true;
    return false;
}

static bool has_heading(const char *text) {
    section unused;
    for (; *text; text++)
        if (tolower((unsigned char)*text) == 'd' && take_heading(&text, &unused))
            return true;
    return false;
}

static void end_section(const section *ended, uint32_t index, section *wanted, uint32_t *count) {
    if (has_fields(ended) && (*count)++ == index)
        *wanted = *ended;
}

/* A device starts at its heading; in a paste that has none, where a needed field repeats. Text
 * before the first heading, or after a device's own figure, changes nothing. */
static uint32_t find_section(const char *text, uint32_t index, section *wanted) {
    bool has_headings = has_heading(text), is_open = !has_headings;
    section current = {0}, next;
    uint32_t count = 0;
    for (const char *at = text + strspn(text, " \n"); *at; at += strspn(at, " \n")) {
        const char *place = at;
        double value;
        if (take_heading(&at, &next)) {
            end_section(&current, index, wanted, &count);
            current = next;
            is_open = true;
            continue;
        }
        field found = take_field(&at, &value);
        if (found == FIELDS || !is_open) {
            at = place + 1;
            continue;
        }
        if (current.places[found] && !has_headings && found <= LAST_NEEDED) {
            end_section(&current, index, wanted, &count);
            current = (section){0};
        }
        if (!current.places[found]) {
            current.places[found] = place;
            current.values[found] = value;
        }
    }
    end_section(&current, index, wanted, &count);
    return count;
}

static exit_status check_section(const char *text, const section *device) {
    char missing[CELL_BYTES] = "";
    const char *major = device->places[CAPABILITY];
    bool has_split_version = major && take_words(&major, fields[CAPABILITY].labels[1]);
    for (field f = 0; f < FIELDS; f++) {
        const char *place = device->places[f];
        double value = device->values[f];
        if (place && !(value >= fields[f].least && value <= fields[f].most))
            return BAD_INPUT("line %d has no usable \"%s\": %.*s", line_number(text, place),
                             fields[f].labels[0], (int)fmin(120, (double)strcspn(place, "\n")),
                             place);
        if (!place && f <= LAST_NEEDED && (f != MINOR_REVISION || has_split_version))
            append_text(missing, ", ",
                        FORMAT("%s\"%s\"", f == CAPABILITY ? "the compute capability, " : "",
                               fields[f].labels[0]));
    }
    if (*missing)
        return BAD_INPUT("this deviceQuery output lacks %s; paste all of it", missing);
    return EXIT_OK;
}

exit_status device_query_read(const char *text, uint32_t index, portmem_device_info *info,
                              uint32_t *count) {
    section device = {0};
    *count = find_section(text, index, &device);
    if (*count == 0)
        return BAD_INPUT("it describes no device, as deviceQuery or `portmem devices --json` do");
    if (index >= *count)
        return EXIT_OK;
    TRY(check_section(text, &device));
    const double *values = device.values;
    uint32_t capability = (uint32_t)lround(values[CAPABILITY] * 10 + values[MINOR_REVISION]);
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_CUDA, .kind = PORTMEM_DEVICE_GPU,
                                .multiprocessors = (uint32_t)values[MULTIPROCESSORS],
                                .global_memory_bytes = (uint64_t)values[MEMORY],
                                .max_allocation_bytes = (uint64_t)values[MEMORY],
                                .cache_bytes = (uint64_t)values[CACHE],
                                /* Two transfers in each cycle. */
                                .memory_bytes_per_second =
                                    (uint64_t)(2e6 * values[MEMORY_CLOCK] * values[BUS_WIDTH] / 8),
                                .shared_bytes_per_block = (uint64_t)values[SHARED_PER_BLOCK],
                                .shared_bytes_per_sm = (uint64_t)values[SHARED_PER_SM],
                                .max_grid_blocks = (uint64_t)values[GRID],
                                .max_threads_per_block = (uint32_t)values[THREADS_PER_BLOCK],
                                .max_threads_per_sm = (uint32_t)values[THREADS_PER_SM],
                                .registers_per_block = (uint32_t)values[REGISTERS_PER_BLOCK],
                                .warp_size = (uint32_t)values[WARP_SIZE], .vector_width = 1,
                                .clock_mhz = (uint32_t)lround(values[CLOCK]),
                                .capability_major = capability / 10,
                                .capability_minor = capability % 10, .has_f64 = capability >= 13,
                                .has_watchdog = values[WATCHDOG] > 0,
                                .shares_host_memory = values[INTEGRATED] > 0);
    snprintf(info->name, sizeof info->name, "%s", *device.name ? device.name : "an unnamed card");
    return EXIT_OK;
}
