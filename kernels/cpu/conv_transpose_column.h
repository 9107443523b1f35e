/* A column: one panel of output channels in one phase, and the taps that serve it. */
#ifndef PM_KERNELS_CPU_CONV_TRANSPOSE_COLUMN_H
#define PM_KERNELS_CPU_CONV_TRANSPOSE_COLUMN_H

#include "kernels/cpu/conv_transpose_pack.h"
#include "kernels/cpu/conv_transpose_tile.h"

/* With SPANS_PHASES, what the microkernel calls a panel's channels are phases of the width. These
 * are the strides between them. */
#define PANEL_OUTPUT_STRIDE(g)                                                                     \
    (SPANS_PHASES ? (g)->axes[AXIS_W].output_stride : (g)->output_channel_stride)
#define PANEL_WEIGHT_STRIDE(g) (SPANS_PHASES ? (g)->axes[AXIS_W].weight_stride : (g)->filter_stride)
#define PANEL_OUT_CHANNELS (SPANS_PHASES ? 1 : PANEL_CHANNELS)

typedef struct phase_column {
    i32 phase[AXES];
    i32 panel;
    i32 channels;      /* of the panel, that exist */
    i32 first_channel; /* among all groups' */
} phase_column;

/* Along one axis: the taps of one phase that lie in the K block. */
typedef struct tap_run {
    i32 first;
    i32 count;
    i32 step;
    i32 first_shift;
    i32 shift_step;
} tap_run;

/* Sets the first phase and the size of the width's panel of this number. */
INLINE void locate_in_spans(const i32 *ends, i32 number, phase_column *column) {
    NO_UNROLL
    for (i32 first = 0; number >= 0; first = *ends++) {
        i32 panels = (*ends - first + PANEL_CHANNELS - 1) / PANEL_CHANNELS;
        column->phase[AXIS_W] = first + min(number, panels) * PANEL_CHANNELS;
        column->channels = min(PANEL_CHANNELS, *ends - column->phase[AXIS_W]);
        number -= panels;
    }
}

INLINE void locate_column(const cpu_conv_transpose_parameters *p, i32 group, i64 number,
                          phase_column *column) {
    UNROLL
    for (int a = AXIS_W; a >= AXIS_D; a--) {
        i32 phase = p->axes[a].first_phase + (i32)take_long_digit(&number, p->axes[a].phases);
        i32 stride = p->geometry.axes[a].stride;
        column->phase[a] = phase < stride ? phase : phase - stride;
    }
    column->panel = (i32)number;
    i32 first = column->panel * PANEL_OUT_CHANNELS;
    column->channels = min(PANEL_CHANNELS, p->geometry.out_channels - first);
    column->first_channel = group * p->geometry.out_channels + first;
    if (SPANS_PHASES)
        locate_in_spans(p->span_ends, column->phase[AXIS_W], column);
}

INLINE tap_run find_taps(const cpu_conv_transpose_parameters *p, const k_block_range *k_block,
                         int a, i32 phase) {
    const conv_axis *shape = &p->geometry.axes[a];
    const cpu_transposed_axis *axis = &p->axes[a];
    tap_run run = {0, 1, 1, 0, 0};
    if (!(a == AXIS_W && IS_FOLDED)) {
        i32 target = phase + shape->padding;
        run.step = shape->stride / axis->common;
        run.shift_step = shape->dilation / axis->common;
        i32 ahead = (i32)(((i64)(target / axis->common) * axis->inverse - k_block->first_tap[a]) %
                          run.step);
        run.first = k_block->first_tap[a] + ahead + (ahead < 0 ? run.step : 0);
        bool has_taps = target % axis->common == 0 && run.first < k_block->end_tap[a];
        run.count = has_taps ? (k_block->end_tap[a] - 1 - run.first) / run.step + 1 : 0;
    }
    if (run.count > 0)
        run.first_shift = shift_of(shape, run.first);
    return run;
}

/* Lists the column's taps, less those that meet only padding in this tile. Returns how many. */
INLINE i32 list_taps(const cpu_conv_transpose_parameters *p, const position_tile *tile,
                     const k_block_range *k_block, const phase_column *column,
                     SHARED cpu_tap *taps) {
    const conv_geometry *g = &p->geometry;
    tap_run runs[AXES];
    UNROLL
    for (int a = 0; a < AXES; a++)
        runs[a] = find_taps(p, k_block, a, column->phase[a]);

    i32 listed = 0, digits[AXES] = {0, 0, 0};
    NO_UNROLL
    for (i32 left = runs[AXIS_D].count * runs[AXIS_H].count * runs[AXIS_W].count; left > 0;
         left--) {
        cpu_tap tap = {0};
        bool meets_input = true;
        UNROLL
        for (int a = 0; a < AXES; a++) {
            i32 index = runs[a].first + digits[a] * runs[a].step;
            i32 shift = runs[a].first_shift - digits[a] * runs[a].shift_step;
            i32 lag = a == AXIS_W ? FOLD_LAG(FOLD_TAPS - 1) : 0;
            tap.panel_offset = tap.panel_offset * p->axes[a].taps + index;
            tap.weight_offset += index * g->axes[a].weight_stride;
            tap.start += (shift - k_block->first_shift[a]) * tile->pitch[a];
            tap.first[a] = -shift - tile->origin[a];
            tap.last[a] = tap.first[a] + g->axes[a].input - 1 + lag;
            meets_input &= tap.first[a] < tile->size[a] && tap.last[a] >= 0;
        }
        tap.panel_offset = PACKS_LOCALLY
                               ? (i64)listed * k_block->channels
                               : tap.panel_offset * g->in_channels + k_block->first_channel;
        tap.panel_offset *= PANEL_ROW_FLOATS;
        if (meets_input)
            taps[listed++] = tap;
        if (++digits[AXIS_W] == runs[AXIS_W].count) {
            digits[AXIS_W] = 0;
            if (++digits[AXIS_H] == runs[AXIS_H].count) {
                digits[AXIS_H] = 0;
                digits[AXIS_D]++;
            }
        }
    }
    return listed;
}

#if PACKS_LOCALLY
/* Packs the listed taps' weights into local memory. */
INLINE void pack_column(const conv_geometry *g, const k_block_range *k_block, i32 channels,
                        GLOBAL const element *filters, SHARED const cpu_tap *taps, i32 tap_count,
                        SHARED real *panel) {
    NO_UNROLL
    for (i32 c = 0; c < k_block->channels; c++) {
        NO_UNROLL
        for (i32 t = 0; t < tap_count; t++) {
            GLOBAL const element *first = filters + taps[t].weight_offset;
            if (t == 0 || SPANS_PHASES)
                prefetch_filters(g, first, PANEL_WEIGHT_STRIDE(g));
            pack_row(panel + taps[t].panel_offset + c * PANEL_ROW_FLOATS, first,
                     PANEL_WEIGHT_STRIDE(g), channels);
        }
        filters += g->out_channels * g->filter_stride;
    }
}
#endif

#endif
