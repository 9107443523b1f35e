#include "planner/simt/conv_transpose_lowering.h"

#include "base/arithmetic.h"
#include "kernels/simt/catalogue.h"
#include "planner/problem/conv.h"

#include <stdlib.h>

/* The widest windows that leave a kernel its registers. */
#define MAX_TILED_TAPS 5
#define MAX_DIRECT_TAPS 16
#define MAX_DIRECT_FILTER 48

/* Of a thread of the direct kernel, over all its phases. */
#define MAX_DIRECT_ACC_BYTES 512
#define MAX_STAGED_FILTER 64      /* of one input channel; this keeps the stage within 16 KiB */
#define MIN_OUTER_FOLD_CHANNELS 4 /* from here on the weights are staged */

/* More rows, columns or channels than a tile reaches past the end of a tensor. */
#define OVERHANG 128.0

bool pm_simt_is_gemm(const conv_geometry *geometry) {
    int64_t columns = geometry->out_channels;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &geometry->axes[a];
        if (!pm_axis_is_dense(axis) || axis->taps != axis->stride || axis->padding != 0 ||
            axis->output != (int64_t)axis->input * axis->stride)
            return false;
        columns = pm_saturating_mul(columns, axis->taps);
    }
    return columns <= INT32_MAX / 2;
}

simt_pack pm_simt_packing(const conv_geometry *geometry) {
    int64_t folded_taps = pm_simt_is_gemm(geometry) ? geometry->filter_stride : 1;
    int64_t out_channels = geometry->out_channels * folded_taps;
    return (simt_pack){
        .taps = geometry->filter_stride / folded_taps,
        .channel_squares = pm_fast_divisor(pm_ceil_div(out_channels, SIMT_PACK_SIDE)),
        .in_channels = pm_fast_divisor(geometry->in_channels),
        .groups = pm_fast_divisor(geometry->groups),
        .out_channels = (i32)out_channels,
        .pitch = (i32)pm_round_up(out_channels, 4),
    };
}

static void lay_out_weights(pm_simt_lowered *lowered, conv_geometry *geometry) {
    simt_conv_transpose_parameters *p = &lowered->parameters;
    p->weight_channel_stride = geometry->out_channels * geometry->filter_stride;
    p->weight_group_stride = geometry->in_channels * p->weight_channel_stride;
    if (!lowered->form.reads_packed)
        return;
    simt_pack pack = pm_simt_packing(geometry);
    p->weight_channel_stride = pack.pitch;
    p->weight_group_stride = pack.taps * geometry->in_channels * pack.pitch;
    lowered->packed_weights = !pm_simt_is_gemm(geometry);
    if (!lowered->packed_weights)
        return;
    geometry->filter_stride = 1;
    for (int a = 0; a < AXES; a++)
        geometry->axes[a].weight_stride *= (int64_t)geometry->in_channels * pack.pitch;
}

static bool has_long_k(const conv_geometry *geometry, portmem_dtype type) {
    int64_t k_count = geometry->in_channels;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &geometry->axes[a];
        int64_t tap_step = axis->stride / pm_gcd(axis->stride, axis->dilation);
        k_count = pm_saturating_mul(k_count, pm_ceil_div(axis->taps, tap_step));
    }
    return k_count > pm_simt_longest_chain(type);
}

/* Of a plain GEMM that writes channels-last: whether its channels make no whole quads, but do with
 * those of the width's other taps. It must not depend on the strides, which split-K replaces. */
static bool has_quads_across_taps(const conv_geometry *geometry) {
    return geometry->groups == 1 && geometry->out_channels % 4 != 0 &&
           (int64_t)geometry->out_channels * geometry->axes[AXIS_W].taps % 4 == 0;
}

/* Chooses the window of conv_transpose_walk.h, and leaves in `width` what remains to be walked. */
static void fold_width(pm_simt_lowered *lowered, conv_axis *width, int32_t out_channels,
                       bool may_fold) {
    bool is_direct = lowered->form.is_direct;
    bool has_pairs = may_fold && pm_axis_is_dense(width) &&
                     (width->stride | width->taps | width->padding) % 2 == 0;
    int64_t filter = (int64_t)width->taps * pm_min(out_channels, PM_SIMT_MAX_RUN_COLUMNS);
    bool has_window = is_direct ? width->stride <= 2 && width->taps <= MAX_DIRECT_TAPS &&
                                      filter <= MAX_DIRECT_FILTER
                                : width->stride == 2 && width->taps <= MAX_TILED_TAPS && !has_pairs;
    lowered->fold = lowered->taps = lowered->shifts = 1;
    if (may_fold && has_window && pm_axis_is_dense(width)) {
        int32_t last_shift = (int32_t)pm_ceil_div(width->padding, width->stride);
        lowered->fold = width->stride;
        lowered->taps = width->taps;
        lowered->lead = last_shift * width->stride - width->padding;
        lowered->shifts = (int32_t)pm_ceil_div(lowered->taps + lowered->lead, lowered->fold);
        width->padding = last_shift - (lowered->shifts - 1);
        width->taps = width->stride = width->dilation = 1;
    } else if (has_pairs) {
        lowered->fold = lowered->taps = 2;
        width->taps /= 2;
        width->stride /= 2;
        width->padding /= 2;
    }
    lowered->parameters.weight_tap_stride = width->weight_stride;
    lowered->parameters.output_fold_stride = width->output_stride;
    width->weight_stride *= lowered->taps;
    width->output_stride *= lowered->fold;
}

/* Gives the direct kernel's threads both phases of the height, and then of the depth, while they
 * have the registers. Leaves in those axes what remains to be walked, and fills in their `folds`.
 */
static void fold_outer_axes(pm_simt_lowered *lowered, conv_geometry *geometry, int32_t *folds) {
    int64_t columns = geometry->out_channels;
    int64_t acc_bytes =
        columns * lowered->fold * lowered->form.run * pm_dtype_acc_bytes(lowered->form.type);
    lowered->outer_phases = 1;
    if (lowered->has_long_k || columns > PM_SIMT_MAX_RUN_COLUMNS ||
        geometry->in_channels < MIN_OUTER_FOLD_CHANNELS)
        return;
    for (int a = AXIS_H; a >= 0; a--) {
        conv_axis *axis = &geometry->axes[a];
        int32_t phases = 2 * lowered->outer_phases;
        if (phases > lowered->form.most_outer_phases || axis->stride != 2 || axis->dilation != 1 ||
            phases * acc_bytes > MAX_DIRECT_ACC_BYTES ||
            phases * columns * lowered->taps > MAX_STAGED_FILTER)
            return;
        int32_t crop = axis->taps % 2 == 0 && axis->padding % 2 != 0 && axis->output < INT32_MAX;
        axis->padding -= crop;
        axis->output += crop;
        int64_t last_shift = pm_floor_div((int64_t)axis->padding + 1, 2);
        int32_t first_tap = (int32_t)(axis->padding - 2 * last_shift);
        lowered->parameters.outer_folds[a] = (simt_outer_fold){first_tap, axis->taps, crop};
        lowered->outer_phases = phases;
        folds[a] = 2;
        geometry->weight_first += first_tap * axis->weight_stride;
        axis->taps = (i32)pm_ceil_div((int64_t)axis->taps - first_tap, 2);
        axis->stride = 1;
        axis->padding = (i32)last_shift;
        axis->weight_stride *= 2;
        axis->output_stride *= 2;
    }
}

/* Plain weights have a channel's taps side by side, and the output has a tap's channels. With one
 * sector of channels before the taps, both are moved in whole sectors. */
static void split_channel_digit(simt_digit *digits, portmem_dtype type) {
    int32_t low = PM_GPU_SECTOR_BYTES / pm_dtype_bytes(type), channels = digits[0].radix.value;
    if (channels % low != 0)
        return;
    digits[0].radix = pm_fast_divisor(low);
    digits[SIMT_DIGITS - 1] =
        (simt_digit){low * digits[0].output_stride, low * digits[0].weight_stride,
                     pm_fast_divisor(channels / low), low};
}

/* For a plain GEMM, moves the taps of every axis into the columns. */
static void make_columns(pm_simt_lowered *lowered, conv_geometry *geometry, bool is_gemm,
                         bool channel_is_least) {
    simt_conv_transpose_parameters *p = &lowered->parameters;
    p->columns = geometry->out_channels;
    p->digits[channel_is_least ? 0 : AXES] = (simt_digit){
        geometry->output_channel_stride, geometry->filter_stride, pm_fast_divisor(p->columns), 1};
    for (int a = 0; a < AXES; a++) {
        conv_axis *axis = &geometry->axes[a];
        int32_t radix = is_gemm ? axis->taps : 1;
        simt_digit *digit = &p->digits[AXIS_W - a + channel_is_least];
        *digit = (simt_digit){.radix = pm_fast_divisor(radix)};
        if (radix == 1)
            continue;
        digit->output_stride = axis->output_stride;
        digit->weight_stride = axis->weight_stride;
        p->columns *= radix;
        axis->output /= radix;
        axis->output_stride *= radix;
        axis->taps = axis->stride = 1;
    }
    p->digits[SIMT_DIGITS - 1] = (simt_digit){.radix = pm_fast_divisor(1)};
    if (is_gemm && channel_is_least)
        split_channel_digit(p->digits, lowered->form.type);
}

/* Here and below, numbers are all multiples of four if their bitwise union is. */
static void find_input_quads(pm_simt_lowered *lowered) {
    simt_conv_transpose_parameters *p = &lowered->parameters;
    const phase_axis *width = &p->axes[AXIS_W];
    int64_t outer =
        p->input_batch_stride | p->axes[AXIS_D].input_stride | p->axes[AXIS_H].input_stride;
    lowered->contiguous_rows = width->input_stride == 1;
    if (!lowered->contiguous_rows) {
        p->input_has_quads =
            p->input_channel_stride == 1 && (outer | width->input_stride | p->in_channels) % 4 == 0;
    } else if (lowered->form.is_direct && width->taps == 1 && width->stride == 1) {
        lowered->aligned_input = (4 - width->padding_shift % 4) % 4;
        p->input_has_quads = (outer | p->input_channel_stride | width->input) % 4 == 0;
    }
}

static void find_output_quads(pm_simt_lowered *lowered, bool writes_channels, bool spans_taps) {
    simt_conv_transpose_parameters *p = &lowered->parameters;
    const phase_axis *width = &p->axes[AXIS_W];
    int64_t outer = p->output_batch_stride | p->output_group_stride |
                    p->axes[AXIS_D].output_stride | p->axes[AXIS_H].output_stride;
    for (int a = 0; a < AXIS_W; a++)
        outer |= p->outer_folds[a].taps > 0 ? p->axes[a].output_stride / 2 : 0;
    for (int i = 1 + spans_taps; i < SIMT_DIGITS; i++)
        outer |= p->digits[i].output_stride;
    const simt_digit *least = &p->digits[0];
    lowered->quad_rows = lowered->quad_columns = 1;
    if (spans_taps) {
        lowered->quad_columns = 4;
        p->output_has_quads = p->digits[1].output_stride == p->out_channels &&
                              (outer | width->output_stride) % 4 == 0;
    } else if (writes_channels && (!lowered->form.is_direct || p->out_channels >= 4)) {
        lowered->quad_columns = 4;
        p->output_has_quads = (outer | p->output_fold_stride | p->out_channels) % 4 == 0;
    } else if (writes_channels && p->out_channels == 2 && lowered->fold == 2) {
        lowered->quad_columns = 2;
        p->output_has_quads = p->output_fold_stride == 2 && width->stride == 1 &&
                              (outer | 2 * (int64_t)width->output) % 4 == 0;
    } else if (!least->channel_step && lowered->fold == 2 && least->radix.value % 2 == 0) {
        lowered->quad_columns = 2;
        p->output_has_quads = p->output_fold_stride == 1 && outer % 4 == 0;
    } else {
        lowered->quad_rows = 4 / lowered->fold;
        bool has_rows =
            p->output_fold_stride == 1 && width->stride * width->output_stride == lowered->fold;
        p->output_has_rows = has_rows;
        p->output_has_quads = has_rows && (outer | least->output_stride | width->output) % 4 == 0;
        p->output_has_pairs = has_rows && (outer | least->output_stride | width->output) % 2 == 0;
    }
}

void pm_simt_lower(pm_simt_lowered *lowered, const conv_geometry *geometry, pm_simt_form form) {
    *lowered = (pm_simt_lowered){.form = form, .has_long_k = has_long_k(geometry, form.type)};
    conv_geometry simple = *geometry;
    lay_out_weights(lowered, &simple);
    simple = pm_conv_simplify_outer(&simple, PM_CONV_TRANSPOSE);
    bool is_gemm = !form.is_direct && !lowered->packed_weights && pm_simt_is_gemm(&simple) &&
                   (pm_simt_is_gemm(geometry) || pm_conv_has_one_input(geometry));
    bool writes_channels = pm_conv_writes_channels(geometry);
    pm_conv_drop_idle_strides(&simple, AXIS_W);
    bool spans_taps = is_gemm && writes_channels && has_quads_across_taps(&simple);
    fold_width(lowered, &simple.axes[AXIS_W], simple.out_channels, !spans_taps);
    int32_t folds[AXES] = {1, 1, lowered->fold};
    fold_outer_axes(lowered, &simple, folds);
    make_columns(lowered, &simple, is_gemm, writes_channels || !is_gemm);

    simt_conv_transpose_parameters *p = &lowered->parameters;
    lowered->positions = p->batch = simple.batch;
    for (int a = 0; a < AXES; a++) {
        bool is_width = a == AXIS_W;
        p->axes[a] = pm_phase_axis(&simple.axes[a], folds[a], is_width ? form.run : 1);
        lowered->positions *= p->axes[a].positions.value;
    }
    p->input_batch_stride = simple.input_batch_stride;
    p->input_channel_stride = simple.input_channel_stride;
    p->output_batch_stride = simple.output_batch_stride;
    p->output_group_stride =
        simple.groups > 1 ? simple.out_channels * simple.output_channel_stride : 0;
    p->weight_first = simple.weight_first;
    p->n_tiles = p->splits = p->thread_groups = pm_fast_divisor(1);
    p->block_groups = pm_fast_divisor(simple.groups);
    p->in_channels = p->split_channels = simple.in_channels;
    p->out_channels = simple.out_channels;
    p->epilogue = simple.epilogue;
    find_input_quads(lowered);
    find_output_quads(lowered, writes_channels, spans_taps);
}

bool pm_simt_needs_wide_indices(const pm_simt_lowered *lowered) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    double groups = (double)p->block_groups.value * p->thread_groups.value;
    double input = (groups * p->in_channels + OVERHANG / 4) * (double)p->input_channel_stride;
    double weight = groups * (double)p->weight_group_stride +
                    OVERHANG * (double)(p->weight_channel_stride + p->digits[0].weight_stride);
    double output = (groups - 1) * (double)p->output_group_stride +
                    p->splits.value * (double)p->output_split_stride;
    double count = (double)lowered->positions * p->thread_groups.value + OVERHANG;
    for (int i = 0; i < SIMT_DIGITS; i++)
        output += p->digits[i].radix.value * (double)p->digits[i].output_stride;
    for (int a = 0; a < AXES; a++) {
        const phase_axis *axis = &p->axes[a];
        double positions = axis->positions.value;
        if (a == AXIS_W)
            positions = positions * lowered->form.run + lowered->shifts;
        double shifts = abs(axis->padding_shift) + 1 + (double)axis->taps * axis->shift_step;
        input += (positions + shifts) * (double)axis->input_stride;
        weight += axis->tap_step.value * (double)axis->weight_stride;
        output += positions * axis->stride * (double)pm_max(axis->output_stride, lowered->fold);
        count += 2.0 * axis->stride * axis->inverse;
    }
    return input > INT32_MAX || weight > INT32_MAX || output > INT32_MAX || count > INT32_MAX;
}
