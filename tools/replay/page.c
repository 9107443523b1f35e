/* The replay's page: memory over time, and a map of the segments. */
#include "tools/html.h"
#include "tools/printing.h"
#include "tools/replay/outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COLUMNS 440
#define NAMED_TAGS (HTML_SERIES_COUNT - 1) /* the last colour is for all others */
#define HOLDERS_SHOWN 12
#define MAP_ROWS 20
#define MAP_ROW_HEIGHT 18
#define MAP_BAR_HEIGHT 14

/* The tags that have a colour of their own. */
typedef struct palette {
    const trace *trace;
    uint32_t tags[NAMED_TAGS];
    size_t count;
} palette;

typedef struct sample {
    uint64_t live, reserved;
    uint64_t by_colour[HTML_SERIES_COUNT];
} sample;

static const char *tag_name(const trace *t, uint32_t tag) {
    return tag == 0 ? "untagged" : t->tags[tag];
}

/* Those whose own peaks are highest. */
static exit_status choose_tags(const trace *t, size_t event_count, palette *chosen) {
    struct level {
        uint64_t now, peak;
    } *levels = calloc(t->tag_count, sizeof *levels);
    if (!levels)
        return FAIL(EXIT_OTHER, "the host has no memory for the page");
    for (size_t i = 0; i < event_count; i++) {
        const trace_block *block = &t->blocks[t->events[i].block];
        struct level *level = &levels[block->tag];
        level->now += t->events[i].is_allocation ? block->bytes : -block->bytes;
        level->peak = level->now > level->peak ? level->now : level->peak;
    }
    for (*chosen = (palette){.trace = t}; chosen->count < NAMED_TAGS;) {
        uint32_t best = 0;
        for (uint32_t tag = 1; tag < t->tag_count; tag++)
            best = levels[tag].peak > levels[best].peak ? tag : best;
        if (levels[best].peak == 0)
            break;
        levels[best].peak = 0;
        chosen->tags[chosen->count++] = best;
    }
    free(levels);
    return EXIT_OK;
}

static size_t colour_of(const palette *colours, const char *name) {
    for (size_t i = 0; i < colours->count; i++)
        if (strcmp(name, tag_name(colours->trace, colours->tags[i])) == 0)
            return i;
    return NAMED_TAGS;
}

static void put_tag_legend(FILE *page, const palette *colours) {
    for (size_t i = 0; i < colours->count; i++)
        html_legend(page, html_series_colour(i), tag_name(colours->trace, colours->tags[i]));
    if (colours->count == NAMED_TAGS)
        html_legend(page, html_series_colour(NAMED_TAGS), "other tags");
}

/* A log's clock starts at its first row. */
static double shown_time(const trace *t, int64_t time) {
    return t->is_in_microseconds ? (double)(time - t->events[0].time) / 1000 : (double)time;
}

/* Each column keeps its highest figures, so that no spike is lost. */
static exit_status take_samples(player *p, const palette *colours, size_t event_count,
                                html_axis time, sample *columns) {
    const trace *t = p->trace;
    sample now = {0};
    size_t column = 0;
    for (size_t i = 0; i < event_count; i++) {
        const trace_event *event = &t->events[i];
        const trace_block *block = &t->blocks[event->block];
        double place = (shown_time(t, event->time) - time.least) / (time.most - time.least);
        while ((double)column + 1 <= place * COLUMNS && column + 1 < COLUMNS)
            columns[++column] = now;
        TRY(player_advance(p, i + 1));
        TRY_LIBRARY(portmem_pool_get_usage(p->context, &now.live, &now.reserved));
        now.by_colour[colour_of(colours, tag_name(t, block->tag))] +=
            event->is_allocation ? block->bytes : -block->bytes;
        uint64_t reserved = columns[column].reserved;
        if (now.live >= columns[column].live)
            columns[column] = now;
        columns[column].reserved = now.reserved > reserved ? now.reserved : reserved;
    }
    while (column + 1 < COLUMNS)
        columns[++column] = now;
    return EXIT_OK;
}

static void draw_samples(FILE *page, const outcome *found, html_axis time, const sample *columns) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    double peak = (double)found->totals.peak_reserved_bytes, unit = 1;
    double budget = (double)found->settings.budget_bytes;
    bool shows_budget = found->has_budget && (budget < 2 * peak || found->failure.verdict);
    double top = 1.04 * (shows_budget ? budget : peak);
    size_t prefix = 0;
    for (; top / unit >= 2048 && prefix + 1 < COUNT(units); prefix++)
        unit *= 1024;
    html_chart chart = html_chart_begin(page, time, (html_axis){units[prefix], 0, top / unit});

    double x[COLUMNS], y[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        x[i] = time.least + (time.most - time.least) * (double)i / (COLUMNS - 1);
        y[i] = (double)columns[i].live / unit;
    }
    for (size_t colour = HTML_SERIES_COUNT; colour-- > 0;) {
        bool is_used = false;
        for (size_t i = 0; i < COLUMNS; i++)
            is_used |= columns[i].by_colour[colour] > 0;
        if (is_used)
            html_chart_area(&chart, x, y, COLUMNS, html_series_colour(colour));
        for (size_t i = 0; i < COLUMNS; i++)
            y[i] -= (double)columns[i].by_colour[colour] / unit;
    }
    for (size_t i = 0; i < COLUMNS; i++)
        y[i] = (double)columns[i].reserved / unit;
    html_chart_line(&chart, x, y, COLUMNS, "ink");
    if (shows_budget)
        html_chart_line(&chart, (double[]){time.least, time.most},
                        (double[]){budget / unit, budget / unit}, 2, "alarm");
    html_chart_mark(&chart, shown_time(found->trace, found->moment_time),
                    found->failure.verdict ? "out of memory" : "peak");
    html_chart_end(&chart);
    html_legend(page, "ink", "reserved");
    if (shows_budget)
        html_legend(page, "alarm", "budget");
}

static exit_status put_history(FILE *page, const outcome *found, const palette *colours,
                               size_t event_count) {
    const trace *t = found->trace;
    int64_t last = found->failure.verdict ? found->moment_time : t->events[event_count - 1].time;
    html_axis time = {t->is_in_microseconds ? "milliseconds" : "the trace's time",
                      shown_time(t, t->events[0].time), shown_time(t, last)};
    time.most = fmax(time.most, time.least + fmax(1, fabs(time.least) * 1e-9));
    sample columns[COLUMNS] = {0};
    player p;
    exit_status status = player_open(t, &found->settings, &p);
    if (status == EXIT_OK)
        status = take_samples(&p, colours, event_count, time, columns);
    player_close(&p);
    TRY(status);
    html_element(page, "h2", "Live and reserved memory");
    draw_samples(page, found, time, columns);
    put_tag_legend(page, colours);
    return EXIT_OK;
}

/* The segments lie end to end on a ribbon, which wraps into rows. */
typedef struct segment_map {
    FILE *page;
    const palette *colours;
    double units_per_byte;
    double drawn, reached; /* along the ribbon; blocks too thin to see wait between the two */
    double segment_mark;   /* the latest one */
    size_t waiting;
    portmem_pool_block widest; /* of those that wait */
} segment_map;

static void draw_span(const segment_map *map, double from, double to, const char *colour,
                      const char *tooltip) {
    for (int row = (int)(from / HTML_PICTURE_WIDTH); row < MAP_ROWS; row++) {
        double start = fmax(from - row * HTML_PICTURE_WIDTH, 0);
        double end = fmin(to - row * HTML_PICTURE_WIDTH, HTML_PICTURE_WIDTH);
        if (end <= start)
            break;
        html_rectangle(map->page, start, row * MAP_ROW_HEIGHT + 2, end - start, MAP_BAR_HEIGHT,
                       colour, tooltip);
    }
}

static void draw_waiting(segment_map *map) {
    static const char *const states[] = {[PORTMEM_BLOCK_PENDING] = "pending",
                                         [PORTMEM_BLOCK_CACHED] = "cached",
                                         [PORTMEM_BLOCK_STRANDED] = "stranded"};
    const portmem_pool_block *block = &map->widest;
    if (map->waiting == 0)
        return;
    const char *colour = block->tag ? html_series_colour(colour_of(map->colours, block->tag))
                         : block->state == PORTMEM_BLOCK_CACHED ? "faint"
                                                                : "muted";
    char *tooltip;
    if (asprintf(&tooltip, "%s: %s%s, in a segment of %s",
                 block->tag ? block->tag : states[block->state], SIZE_TEXT(block->bytes),
                 map->waiting > 1 ? " and smaller neighbours" : "",
                 SIZE_TEXT(block->segment_bytes)) < 0)
        tooltip = NULL;
    /* A hairline parts wide blocks. */
    draw_span(map, map->drawn, map->reached - (map->reached - map->drawn > 4 ? 0.6 : 0), colour,
              tooltip);
    free(tooltip);
    map->drawn = map->reached;
    map->waiting = 0;
}

static void draw_block(void *user_data, const portmem_pool_block *block) {
    segment_map *map = user_data;
    if (block->address == block->segment_address && map->reached >= map->segment_mark + 4) {
        draw_waiting(map);
        double row = floor(map->reached / HTML_PICTURE_WIDTH);
        html_rectangle(map->page, map->reached - row * HTML_PICTURE_WIDTH - 0.5,
                       row * MAP_ROW_HEIGHT, 1.5, MAP_ROW_HEIGHT, "ink", NULL);
        map->segment_mark = map->reached;
    }
    if (map->waiting++ == 0 || block->bytes > map->widest.bytes)
        map->widest = *block;
    map->reached += (double)block->bytes * map->units_per_byte;
    if (map->reached - map->drawn >= 2)
        draw_waiting(map);
}

static exit_status put_map(FILE *page, const outcome *found, const palette *colours) {
    uint64_t reserved = found->ledger.reserved_bytes;
    segment_map map = {.page = page,
                       .colours = colours,
                       .units_per_byte = MAP_ROWS * HTML_PICTURE_WIDTH / (double)reserved,
                       .segment_mark = -HTML_PICTURE_WIDTH};
    fprintf(page,
            "<p>The segments lie end to end, %s to a row. Point at a block for its size.</p>\n",
            SIZE_TEXT(reserved / MAP_ROWS));
    html_picture_begin(page, MAP_ROWS * MAP_ROW_HEIGHT, "A map of the segments");
    player p;
    exit_status status = player_open(found->trace, &found->settings, &p);
    if (status == EXIT_OK)
        status = player_advance(&p, found->events_to_moment);
    if (status == EXIT_OK || status == EXIT_DOES_NOT_FIT)
        status = from_library(portmem_pool_visit(p.context, draw_block, &map));
    draw_waiting(&map);
    player_close(&p);
    html_picture_end(page);
    html_legend(page, "ink", "a segment starts");
    put_tag_legend(page, colours);
    html_legend(page, "muted", "stranded or pending");
    html_legend(page, "faint", "cached");
    return status;
}

#define COUNT_TEXT(count) count_text(count, (char[24]){0})

static const char *count_text(uint64_t count, char text[24]) {
    snprintf(text, 24, "%" PRIu64, count);
    return text;
}

static void put_totals(FILE *page, const outcome *found) {
    const portmem_pool_stats *totals = &found->totals;
    html_table_begin(page, HTML_CELLS("Pool", portmem_pool_kind_name(totals->kind)));
    html_table_row(page, HTML_CELLS("Peak live", SIZE_TEXT(totals->peak_live_bytes)));
    html_table_row(page, HTML_CELLS("Peak reserved", SIZE_TEXT(totals->peak_reserved_bytes)));
    html_table_row(page, HTML_CELLS("Allocations", COUNT_TEXT(totals->allocations)));
    html_table_row(page, HTML_CELLS("Driver calls", COUNT_TEXT(totals->driver_calls)));
    if (totals->kind == PORTMEM_POOL_MAPPED)
        html_table_row(page, HTML_CELLS("Page moves", COUNT_TEXT(totals->page_moves)));
    if (found->has_smallest_budget)
        html_table_row(page, HTML_CELLS("Smallest budget that passes, in bytes",
                                        COUNT_TEXT(found->smallest_budget_bytes)));
    html_table_end(page);
}

static void put_ledger(FILE *page, const outcome *found) {
    html_element(page, "h2", "Ledger and holders at that moment");
    html_table_begin(page, HTML_CELLS("Ledger", "Size"));
    for (size_t i = 0; i < LEDGER_LINES; i++) {
        figure line = ledger_line(&found->ledger, i);
        html_table_row(page, HTML_CELLS(line.name, SIZE_TEXT(line.bytes)));
    }
    html_table_end(page);
    fputs("<br>\n", page);
    html_table_begin(page, HTML_CELLS("Tag", "Live", "Buffers", "Growth per unit of time"));
    for (size_t i = 0; i < found->holder_count && i < HOLDERS_SHOWN; i++) {
        const portmem_pool_holder *holder = &found->holders[i];
        double growth = holder->growth_bytes_per_step;
        html_table_row(page,
                       HTML_CELLS(holder->tag, SIZE_TEXT(holder->bytes), COUNT_TEXT(holder->count),
                                  growth >= 1 ? SIZE_TEXT((uint64_t)growth) : ""));
    }
    html_table_end(page);
}

exit_status write_page(const outcome *found, FILE *page) {
    bool has_failed = found->failure.verdict != PORTMEM_VERDICT_NONE;
    size_t event_count = has_failed ? found->events_to_moment - 1 : found->trace->event_count;
    palette colours;
    TRY(choose_tags(found->trace, event_count, &colours));
    char title[300];
    const char *slash = strrchr(found->path, '/');
    snprintf(title, sizeof title, "Replay of %s", slash ? slash + 1 : found->path);
    html_begin(page, title);
    if (has_failed)
        html_element(page, "pre", found->failure_text);
    put_totals(page, found);
    if (event_count > 0)
        TRY(put_history(page, found, &colours, event_count));
    if (found->ledger.reserved_bytes > 0) {
        html_element(page, "h2", has_failed ? "Segments at the failure" : "Segments at the peak");
        TRY(put_map(page, found, &colours));
    }
    put_ledger(page, found);
    html_end(page);
    return EXIT_OK;
}
