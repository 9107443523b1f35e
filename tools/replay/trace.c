#include "tools/replay/trace.h"

#include "tools/replay/csv.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_STREAMS 1024
#define MAX_BLOCKS 60000000
#define MICROSECONDS_PER_DAY INT64_C(86400000000)
#define NO_MEMORY() FAIL(EXIT_OTHER, "the host has no memory for the trace")

enum column {
    ID,
    LOWER,
    UPPER,
    SIZE,
    TAG,
    TIME,
    ACTION,
    POINTER,
    STREAM,
    COLUMN_COUNT
};

static const char *const column_names[] = {"id",   "lower",  "upper",   "size",  "tag",
                                           "time", "action", "pointer", "stream"};

#define ABSENT SIZE_MAX

typedef struct reader {
    csv_file file;
    csv_row row;
    size_t columns[COLUMN_COUNT];
    size_t header_fields;
    trace *trace;
    json_t *tags, *streams, *pointers; /* from a text to its number */
    int64_t days;                      /* that an RMM log has run past midnight */
} reader;

/* The first column of that name from `from` on. */
static size_t find_column(const csv_row *header, enum column column, size_t from) {
    for (size_t i = from; i < header->count; i++)
        if (strcasecmp(header->fields[i] + strspn(header->fields[i], "# "), column_names[column]) ==
            0)
            return i;
    return ABSENT;
}

static bool has_column(const csv_row *header, enum column column) {
    return find_column(header, column, 0) != ABSENT;
}

static bool has_lifetimes(const csv_row *header) {
    return has_column(header, LOWER) && has_column(header, UPPER);
}

static bool is_header(const csv_row *row) {
    return has_column(row, SIZE) &&
           (has_lifetimes(row) || (has_column(row, ACTION) && has_column(row, POINTER)));
}

static const char *field(const reader *r, enum column column) {
    return r->columns[column] < r->row.count ? r->row.fields[r->columns[column]] : "";
}

#define BAD_ROW(r, format, ...) CSV_FAIL(&(r)->file, (r)->row.line, format, __VA_ARGS__)

/* The array, with room for one more element; NULL if the host has none. It doubles when full. */
static void *with_room(void *elements, size_t count, size_t element_bytes) {
    return count & (count - 1) ? elements : realloc(elements, (2 * count + 1) * element_bytes);
}

static exit_status add_event(trace *t, trace_event event) {
    trace_event *events = with_room(t->events, t->event_count, sizeof event);
    if (!events)
        return NO_MEMORY();
    t->events = events;
    t->events[t->event_count++] = event;
    return EXIT_OK;
}

static exit_status set_number(json_t *table, const char *key, size_t number) {
    return json_object_set_new(table, key, json_integer((json_int_t)number)) == 0 ? EXIT_OK
                                                                                  : NO_MEMORY();
}

static exit_status find_tag(reader *r, const char *text, uint32_t *tag) {
    /* The apostrophe that keeps a spreadsheet from reading a formula is no part of the tag. */
    if (text[0] == '\'' && text[1] && strchr("=+-@\t\r'", text[1]))
        text++;
    if (strcmp(text, "untagged") == 0)
        text = "";
    trace *t = r->trace;
    const json_t *known = json_object_get(r->tags, text);
    *tag = (uint32_t)(known ? (size_t)json_integer_value(known) : t->tag_count);
    if (known)
        return EXIT_OK;
    char **tags = with_room(t->tags, t->tag_count, sizeof(char *));
    if (tags)
        t->tags = tags;
    if (!tags || !(tags[t->tag_count] = strdup(text)))
        return NO_MEMORY();
    return set_number(r->tags, text, t->tag_count++);
}

static exit_status read_size(const reader *r, uint64_t *bytes) {
    const char *text = field(r, SIZE);
    if (strpbrk(text, "Bb") && portmem_size_parse(text, bytes) == PORTMEM_OK)
        return EXIT_OK;
    bool is_negative;
    TRY(csv_integer(&r->file, &r->row, r->columns[SIZE], "size", &is_negative, bytes));
    return is_negative ? BAD_ROW(r, "size is %.40s, which is negative", text) : EXIT_OK;
}

static exit_status add_block(reader *r, uint64_t bytes, trace_event allocation) {
    trace *t = r->trace;
    if (t->block_count == MAX_BLOCKS)
        return BAD_ROW(r, "a trace has at most %d blocks", MAX_BLOCKS);
    trace_block block = {.bytes = bytes, .line = (uint32_t)r->row.line};
    TRY(find_tag(r, field(r, TAG), &block.tag));
    trace_block *blocks = with_room(t->blocks, t->block_count, sizeof block);
    if (!blocks)
        return NO_MEMORY();
    t->blocks = blocks;
    allocation.block = (uint32_t)t->block_count;
    allocation.is_allocation = true;
    t->blocks[t->block_count++] = block;
    return add_event(t, allocation);
}

static exit_status read_time(const reader *r, enum column column, int64_t *time) {
    bool is_negative;
    uint64_t magnitude;
    TRY(csv_integer(&r->file, &r->row, r->columns[column], column_names[column], &is_negative,
                    &magnitude));
    if (magnitude > INT64_MAX)
        return BAD_ROW(r, "%s is %.40s; a time is below 2^63", column_names[column],
                       field(r, column));
    *time = is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return EXIT_OK;
}

static exit_status read_lifetime(reader *r) {
    if (strcasecmp(field(r, ID), "total") == 0 || strcasecmp(field(r, ID), "sum") == 0)
        return BAD_ROW(r, "\"%s\" looks like a row of sums, not a block", field(r, ID));
    bool is_freed = *field(r, UPPER) != '\0';
    int64_t lower, upper = 0;
    uint64_t bytes;
    TRY(read_time(r, LOWER, &lower));
    if (is_freed)
        TRY(read_time(r, UPPER, &upper));
    TRY(read_size(r, &bytes));
    if (is_freed && upper < lower)
        return BAD_ROW(r, "upper is %.40s, before lower, %.40s", field(r, UPPER), field(r, LOWER));
    if (is_freed && upper == lower) /* it lives at no time */
        return EXIT_OK;
    TRY(add_block(r, bytes, (trace_event){.time = lower}));
    trace_event end = {.time = upper, .block = (uint32_t)r->trace->block_count - 1};
    return is_freed ? add_event(r->trace, end) : EXIT_OK;
}

/* A time of day as 12:34:56.789012, perhaps with a colon before its fraction; or seconds. */
static bool parse_clock(const char *text, int64_t *microseconds) {
    double seconds = 0, scale = 1;
    for (int part = 0; part < 3; part++, text++) {
        if (!isdigit((unsigned char)*text))
            return false;
        char *end;
        seconds = seconds * 60 + (double)strtoull(text, &end, 10);
        text = end;
        if (*text != ':' || part == 2)
            break;
    }
    if (*text == '.' || *text == ',' || *text == ':')
        while (isdigit((unsigned char)*++text))
            seconds += (*text - '0') * (scale /= 10);
    *microseconds = seconds < 1e12 ? llround(seconds * 1e6) : 0;
    return *text == '\0' && seconds < 1e12;
}

static exit_status read_log_time(reader *r, int64_t *time) {
    const trace *t = r->trace;
    int64_t latest = t->event_count ? t->events[t->event_count - 1].time : 0;
    *time = latest + 1;
    if (r->columns[TIME] == ABSENT)
        return EXIT_OK;
    if (!parse_clock(field(r, TIME), time))
        return BAD_ROW(r, "time is \"%.40s\"; write it as 12:34:56.789012", field(r, TIME));
    if (*time + r->days * MICROSECONDS_PER_DAY < latest - MICROSECONDS_PER_DAY / 2)
        r->days++;
    *time += r->days * MICROSECONDS_PER_DAY;
    /* Threads may log a little out of order. The order of the rows is what counts. */
    if (*time < latest)
        *time = latest;
    return EXIT_OK;
}

/* A pointer or a stream, in one spelling. */
static exit_status read_address(const reader *r, enum column column, char text[24]) {
    const char *given = field(r, column);
    bool is_null = strcmp(given, "(nil)") == 0 || (column == STREAM && *given == '\0');
    char *end = NULL;
    unsigned long long address = is_null ? 0 : strtoull(given, &end, 16);
    if (!is_null && (!isxdigit((unsigned char)*given) || *end || strlen(given) > 18))
        return BAD_ROW(r, "%s is \"%.40s\", which is no address", column_names[column], given);
    snprintf(text, 24, "%#llx", address);
    return EXIT_OK;
}

static exit_status read_stream(reader *r, uint16_t *stream) {
    char name[24];
    TRY(read_address(r, STREAM, name));
    const json_t *known = json_object_get(r->streams, name);
    size_t count = json_object_size(r->streams);
    *stream = (uint16_t)(known ? (size_t)json_integer_value(known) : count);
    if (*stream == MAX_STREAMS)
        return BAD_ROW(r, "a trace has at most %d streams", MAX_STREAMS);
    return known ? EXIT_OK : set_number(r->streams, name, count);
}

static exit_status read_log_entry(reader *r) {
    const char *action = field(r, ACTION);
    if (strcasecmp(action, "allocate failure") == 0) {
        r->trace->logged_failures++;
        return EXIT_OK;
    }
    bool is_allocation = strcasecmp(action, "allocate") == 0;
    if (!is_allocation && strcasecmp(action, "free") != 0)
        return BAD_ROW(r, "action is \"%.40s\"; it can be allocate, free or allocate failure",
                       action);
    trace_event event = {0};
    char pointer[24];
    uint64_t bytes;
    TRY(read_log_time(r, &event.time));
    TRY(read_address(r, POINTER, pointer));
    TRY(read_stream(r, &event.stream));
    TRY(read_size(r, &bytes));
    if (strcmp(pointer, "0") == 0)
        return bytes == 0 ? EXIT_OK : BAD_ROW(r, "a null pointer has size %.40s", field(r, SIZE));
    const json_t *live = json_object_get(r->pointers, pointer);
    if (is_allocation == (live != NULL))
        return BAD_ROW(r, "pointer %s is %s", pointer,
                       live ? "allocated twice, with no free between" : "freed, but is not live");
    if (is_allocation) {
        TRY(set_number(r->pointers, pointer, r->trace->block_count));
        return add_block(r, bytes, event);
    }
    event.block = (uint32_t)json_integer_value(live);
    json_object_del(r->pointers, pointer);
    return add_event(r->trace, event);
}

static exit_status read_header(reader *r) {
    TRY(csv_find_header(&r->file, is_header, &r->row));
    if (r->row.count == 0)
        return BAD_INPUT("%s has no header line: a trace starts with id,lower,upper,size or with "
                         "Thread,Time,Action,Pointer,Size,Stream",
                         r->file.path);
    r->header_fields = r->row.count;
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        size_t at = r->columns[column] = find_column(&r->row, column, 0);
        if (at != ABSENT && find_column(&r->row, column, at + 1) != ABSENT)
            return BAD_ROW(r, "two columns are named %s", column_names[column]);
    }
    return EXIT_OK;
}

/* Only a tag, or a column that is not read, may be left off a row's end. */
static exit_status check_width(const reader *r) {
    bool is_wrong = false;
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        is_wrong |=
            column != TAG && r->columns[column] != ABSENT && r->columns[column] >= r->row.count;
    for (size_t i = r->header_fields; i < r->row.count; i++)
        is_wrong |= *r->row.fields[i] != '\0';
    return is_wrong ? BAD_ROW(r, "the header has %zu fields, but this row has %zu",
                              r->header_fields, r->row.count)
                    : EXIT_OK;
}

/* At equal times frees come first, then allocations in the file's order. */
static int compare_events(const void *left, const void *right) {
    const trace_event *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->is_allocation != b->is_allocation)
        return a->is_allocation ? 1 : -1;
    return a->block < b->block ? -1 : 1;
}

static void find_peak(trace *t) {
    uint64_t live = 0;
    for (size_t i = 0; i < t->event_count && live < UINT64_MAX; i++) {
        uint64_t bytes = t->blocks[t->events[i].block].bytes;
        if (!t->events[i].is_allocation)
            live -= bytes;
        else if (__builtin_add_overflow(live, bytes, &live))
            live = UINT64_MAX;
        if (live > t->peak_live_bytes) {
            t->peak_live_bytes = live;
            t->events_to_peak = i + 1;
        }
    }
}

static exit_status read_rows(reader *r) {
    trace *t = r->trace;
    TRY(read_header(r));
    bool is_log = !has_lifetimes(&r->row);
    uint32_t no_tag;
    TRY(find_tag(r, "", &no_tag));
    for (;;) {
        TRY(csv_read(&r->file, &r->row));
        if (r->row.count == 0)
            break;
        TRY(check_width(r));
        TRY(is_log ? read_log_entry(r) : read_lifetime(r));
    }
    if (!is_log && t->event_count > 0)
        qsort(t->events, t->event_count, sizeof *t->events, compare_events);
    t->is_in_microseconds = is_log && r->columns[TIME] != ABSENT;
    t->stream_count = json_object_size(r->streams) ? json_object_size(r->streams) : 1;
    find_peak(t);
    return EXIT_OK;
}

exit_status trace_read(const char *path, trace *read) {
    *read = (trace){0};
    reader r = {
        .trace = read, .tags = json_object(), .streams = json_object(), .pointers = json_object()};
    exit_status status = csv_open(path, &r.file);
    if (status == EXIT_OK)
        status = read_rows(&r);
    csv_close(&r.file);
    json_decref(r.tags);
    json_decref(r.streams);
    json_decref(r.pointers);
    return status;
}

void trace_close(trace *t) {
    for (size_t i = 0; i < t->tag_count; i++)
        free(t->tags[i]);
    free(t->tags);
    free(t->blocks);
    free(t->events);
    *t = (trace){0};
}
