#include "planner/cpu/winograd.h"

#include "base/arithmetic.h"

#include <string.h>

static bool has_tap(const conv_axis *width, int64_t phase, int64_t shift) {
    int64_t tap = phase + width->padding - shift * width->stride;
    return tap >= 0 && tap < width->taps;
}

static void number_products(cpu_winograd_parameters *w) {
    memset(w->product_of, -1, sizeof w->product_of);
    w->products = 0;
    for (int point = 0; point < WINOGRAD_POINTS; point++) {
        bool is_end = point == 0 || point == WINOGRAD_POINTS - 1;
        int64_t shift = w->first_shift + (point == 0 ? 0 : WINOGRAD_WINDOW - 1);
        for (int phase = 0; phase < w->width.stride; phase++)
            if (!is_end || has_tap(&w->width, phase, shift))
                w->product_of[point][phase] = (signed char)w->products++;
    }
}

bool pm_winograd_fit(const conv_axis *width, cpu_winograd_parameters *parameters) {
    if (width->dilation != 1 || width->stride > WINOGRAD_MAX_PHASES || width->taps <= width->stride)
        return false;
    int64_t highest = pm_ceil_div(width->padding, width->stride);
    int64_t lowest = pm_ceil_div((int64_t)width->padding - (width->taps - 1), width->stride);
    cpu_winograd_parameters trial = {.width = *width};
    int64_t fewest = (int64_t)width->taps * WINOGRAD_SPAN;
    bool saves = false;
    for (int64_t first = highest - (WINOGRAD_WINDOW - 1); first <= lowest; first++) {
        trial.first_shift = (i32)first;
        number_products(&trial);
        if (trial.products < fewest) {
            fewest = trial.products;
            *parameters = trial;
            saves = true;
        }
    }
    return saves;
}

conv_geometry pm_winograd_spans(const conv_geometry *geometry) {
    conv_geometry spans = *geometry;
    const conv_axis *width = &geometry->axes[AXIS_W];
    int64_t outputs = (int64_t)WINOGRAD_SPAN * width->stride;
    i32 count = (i32)pm_ceil_div(width->output, outputs);
    spans.axes[AXIS_W] =
        (conv_axis){.input = count,
                    .output = count,
                    .taps = 1,
                    .stride = 1,
                    .dilation = 1,
                    .output_stride = count > 1 ? outputs * width->output_stride : 0};
    return spans;
}
