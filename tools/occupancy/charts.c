/* Occupancy as one figure of a launch varies, and the others stay. */
#include "tools/html.h"
#include "tools/occupancy/launch.h"

#include <math.h>

#define MOST_STEPS 256
#define CHARTS 3

typedef enum varied {
    THREADS,
    REGISTERS,
    SHARED_KIB
} varied;

static double percent_at(const launch *l, varied which, double value) {
    portmem_launch_desc desc = l->desc;
    if (which == THREADS)
        desc.threads_per_block = (uint32_t)value;
    else if (which == REGISTERS)
        desc.registers = (uint32_t)value;
    else
        desc.shared_bytes = (uint64_t)(value * 1024);
    return 100 * launch_on(l->device, desc).found.occupancy;
}

/* A staircase: each step holds up to and including its right end. `now` is negative if unknown. */
static void draw(const launch *l, FILE *page, varied which, const char *label, double unit,
                 double most, double now) {
    double x[2 * MOST_STEPS], y[2 * MOST_STEPS];
    double step = unit * ceil(most / unit / MOST_STEPS);
    size_t count = 0;
    for (int i = 0; i < MOST_STEPS && i * step < most; i++, count += 2) {
        x[count] = i * step;
        x[count + 1] = fmin(most, (i + 1) * step);
        y[count] = y[count + 1] = percent_at(l, which, x[count + 1]);
    }
    html_chart chart = html_chart_begin_in_row(page, CHARTS, (html_axis){label, 0, most},
                                               (html_axis){"occupancy, %", 0, 100});
    html_chart_line(&chart, x, y, count, html_series_colour(which));
    if (now >= 0 && now <= most)
        html_chart_mark(&chart, now, FORMAT("now %.4g", now));
    html_chart_end(&chart);
}

void launch_to_page(const launch *l, FILE *page) {
    if (l->found.occupancy < 0)
        return;
    const portmem_device_info *device = l->device;
    launch smallest = launch_on(device, PORTMEM_LAUNCH_DESC(.threads_per_block = 1));
    html_element(page, "h2", "Occupancy");
    fputs("<div class=\"row\">\n", page);
    draw(l, page, THREADS, "threads per block", device->warp_size, device->max_threads_per_block,
         l->desc.threads_per_block);
    draw(l, page, REGISTERS, "registers per thread", 1, smallest.found.max_registers_per_thread,
         l->desc.registers ? (double)l->desc.registers : -1);
    draw(l, page, SHARED_KIB, "shared memory per block, KiB", 0.25,
         (double)most_shared_bytes(device) / 1024, (double)l->desc.shared_bytes / 1024);
    fputs("</div>\n", page);
}
