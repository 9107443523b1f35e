/* The report as a page. */
#include "tools/html.h"
#include "tools/printing.h"
#include "tools/report/report.h"

#include <math.h>

#define BAR_HEIGHT 22
#define ROW_HEIGHT 28

typedef struct bar {
    FILE *page;
    double scale; /* units for each byte */
    double x, y;
} bar;

static void add_part(bar *b, uint64_t bytes, const char *colour, const char *name) {
    double width = (double)bytes * b->scale;
    html_rectangle(b->page, b->x, b->y, width, BAR_HEIGHT, colour,
                   FORMAT("%s: %s", name, SIZE_TEXT(bytes)));
    b->x += width;
}

/* What the problem takes, above what the device has, to one scale. */
static void draw_memory(const report *r, FILE *page) {
    struct part {
        const char *name;
        uint64_t bytes;
        const char *colour;
    } parts[MAX_TENSORS + 4];
    const problem_summary *summary = &r->summary;
    size_t count = 0;
    for (; count < (size_t)summary->tensor_count; count++)
        parts[count] = (struct part){summary->tensors[count].name, summary->tensors[count].bytes,
                                     html_series_colour(count)};
    parts[count++] = (struct part){"workspace", r->info.workspace_bytes, "c5"};
    if (summary->has_column_buffer)
        parts[count++] =
            (struct part){"a column buffer, not needed", summary->column_buffer_bytes, "faint"};
    size_t first_of_device = count;
    double wanted = 0;
    for (size_t i = 0; i < count; i++)
        wanted += (double)parts[i].bytes;
    uint64_t memory = r->device.info.global_memory_bytes, usable = report_usable_bytes(r);
    parts[count++] = (struct part){"the device: usable", usable, "muted"};
    parts[count++] = (struct part){"held back", memory - usable, "ink"};

    bar b = {page, HTML_PICTURE_WIDTH / fmax(wanted, (double)memory), 0, 0};
    html_element(page, "h2", "Memory");
    html_picture_begin(page, 2 * ROW_HEIGHT, "The problem's memory, above the device's");
    for (size_t i = 0; i < count; i++) {
        if (i == first_of_device)
            b = (bar){page, b.scale, 0, ROW_HEIGHT};
        add_part(&b, parts[i].bytes, parts[i].colour, parts[i].name);
    }
    html_picture_end(page);
    for (size_t i = 0; i < count; i++)
        html_legend(page, parts[i].colour,
                    FORMAT("%s, %s", parts[i].name, SIZE_TEXT(parts[i].bytes)));
}

void report_to_page(const report *r, FILE *page) {
    html_begin(page, FORMAT("portmem on %s", r->device.info.name));
    table_to_page(page, r->facts, false);
    draw_memory(r, page);
    if (r->launch.device)
        launch_to_page(&r->launch, page);
    html_element(page, "h2", "Candidates");
    table_to_page(page, r->candidates, true);
    html_element(page, "h2", "Workspace");
    table_to_page(page, r->workspaces, true);
    html_end(page);
}
