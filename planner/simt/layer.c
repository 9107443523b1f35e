#include "planner/simt/layer.h"

#include "base/arithmetic.h"
#include "kernels/simt/catalogue.h"
#include "planner/conv_transpose.h"

#include <stdlib.h>

/* The widest windows that leave a kernel its registers. */
#define MAX_TILED_TAPS 5
#define MAX_DIRECT_TAPS 16
#define MAX_DIRECT_FILTER 48

/* More rows, columns or channels than a tile reaches past the end of a tensor. */
#define OVERHANG 128.0

static bool is_dense(const conv_axis *axis) {
    return axis->dilation == 1 || axis->taps == 1;
}

bool pm_simt_is_product(const conv_geometry *geometry) {
    int64_t columns = geometry->out_channels;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &geometry->axes[a];
        if (!is_dense(axis) || axis->taps != axis->stride || axis->padding != 0 ||
            axis->output != (int64_t)axis->input * axis->stride)
            return false;
        columns = pm_saturating_mul(columns, axis->taps);
    }
    return columns <= INT32_MAX / 2;
}

bool pm_simt_is_point(const conv_geometry *geometry) {
    const conv_axis *axes = geometry->axes;
    return axes[AXIS_D].input == 1 && axes[AXIS_H].input == 1 && axes[AXIS_W].input == 1;
}

simt_pack pm_simt_packing(const conv_geometry *geometry) {
    int64_t folded_taps = pm_simt_is_product(geometry) ? geometry->filter_stride : 1;
    int64_t out_channels = geometry->out_channels * folded_taps;
    return (simt_pack){
        .taps = geometry->filter_stride / folded_taps,
        .channel_squares = pm_simt_divisor(pm_ceil_div(out_channels, SIMT_PACK_SIDE)),
        .in_channels = pm_simt_divisor(geometry->in_channels),
        .groups = pm_simt_divisor(geometry->groups),
        .out_channels = (i32)out_channels,
        .pitch = (i32)pm_round_up(out_channels, 4),
    };
}

static void lay_out_weights(pm_simt_layer *layer, conv_geometry *geometry) {
    simt_conv *p = &layer->parameters;
    p->weight_channel_stride = geometry->out_channels * geometry->filter_stride;
    p->weight_group_stride = geometry->in_channels * p->weight_channel_stride;
    if (!layer->form.reads_packed)
        return;
    simt_pack pack = pm_simt_packing(geometry);
    p->weight_channel_stride = pack.pitch;
    p->weight_group_stride = pack.taps * geometry->in_channels * pack.pitch;
    layer->packed_weights = !pm_simt_is_product(geometry);
    if (!layer->packed_weights)
        return;
    geometry->filter_stride = 1;
    for (int a = 0; a < AXES; a++)
        geometry->axes[a].weight_stride *= (int64_t)geometry->in_channels * pack.pitch;
}

/* The width's taps are compiled in, so they stay as they are, except for a single point. */
static conv_geometry simplify(const conv_geometry *geometry) {
    if (pm_simt_is_point(geometry))
        return pm_conv_simplify(geometry, false);
    conv_geometry outer = *geometry;
    outer.axes[AXIS_W] =
        (conv_axis){.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    conv_geometry simple = pm_conv_simplify(&outer, false);
    simple.axes[AXIS_W] = geometry->axes[AXIS_W];
    return simple;
}

/* Nothing steps along a dimension of size 1, so its stride must not spoil alignment or reach. */
static void drop_idle_strides(conv_geometry *geometry) {
    for (int a = 0; a < AXIS_W; a++) {
        conv_axis *axis = &geometry->axes[a];
        axis->input_stride *= axis->input > 1;
        axis->output_stride *= axis->output > 1;
    }
    geometry->input_batch_stride *= geometry->batch > 1;
    geometry->output_batch_stride *= geometry->batch > 1;
    geometry->input_channel_stride *= geometry->groups * geometry->in_channels > 1;
    geometry->output_channel_stride *= geometry->groups * geometry->out_channels > 1;
}

static bool has_long_sums(const conv_geometry *geometry, portmem_dtype type) {
    int64_t terms = geometry->in_channels;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &geometry->axes[a];
        int64_t tap_step = axis->stride / pm_gcd(axis->stride, axis->dilation);
        terms = pm_saturating_mul(terms, pm_ceil_div(axis->taps, tap_step));
    }
    return terms > pm_simt_longest_chain(type);
}

/* Chooses the window of conv_walk.h, and leaves in `width` what remains to be walked. */
static void fold_width(pm_simt_layer *layer, conv_axis *width, int32_t out_channels) {
    bool is_direct = layer->form.is_direct;
    bool has_pairs = is_dense(width) && (width->stride | width->taps | width->padding) % 2 == 0;
    int64_t filter = (int64_t)width->taps * pm_min(out_channels, PM_SIMT_MAX_RUN_COLUMNS);
    bool has_window = is_direct ? width->stride <= 2 && width->taps <= MAX_DIRECT_TAPS &&
                                      filter <= MAX_DIRECT_FILTER
                                : width->stride == 2 && width->taps <= MAX_TILED_TAPS && !has_pairs;
    layer->fold = layer->taps = layer->shifts = 1;
    if (has_window && is_dense(width)) {
        int32_t last_shift = (int32_t)pm_ceil_div(width->padding, width->stride);
        layer->fold = width->stride;
        layer->taps = width->taps;
        layer->lead = last_shift * width->stride - width->padding;
        layer->shifts = (int32_t)pm_ceil_div(layer->taps + layer->lead, layer->fold);
        width->padding = last_shift - (layer->shifts - 1);
        width->taps = width->stride = width->dilation = 1;
    } else if (has_pairs) {
        layer->fold = layer->taps = 2;
        width->taps /= 2;
        width->stride /= 2;
        width->padding /= 2;
    }
    layer->parameters.weight_tap_stride = width->weight_stride;
    layer->parameters.output_fold_stride = width->output_stride;
    width->weight_stride *= layer->taps;
    width->output_stride *= layer->fold;
}

/* For a product, moves the taps of every axis into the columns. */
static void make_columns(pm_simt_layer *layer, conv_geometry *geometry, bool is_product,
                         bool channel_is_least) {
    simt_conv *p = &layer->parameters;
    p->columns = geometry->out_channels;
    p->digits[channel_is_least ? 0 : AXES] = (simt_digit){
        geometry->output_channel_stride, geometry->filter_stride, pm_simt_divisor(p->columns), 1};
    for (int a = 0; a < AXES; a++) {
        conv_axis *axis = &geometry->axes[a];
        int32_t radix = is_product ? axis->taps : 1;
        simt_digit *digit = &p->digits[AXIS_W - a + channel_is_least];
        *digit = (simt_digit){.radix = pm_simt_divisor(radix)};
        if (radix == 1)
            continue;
        digit->output_stride = axis->output_stride;
        digit->weight_stride = axis->weight_stride;
        p->columns *= radix;
        axis->output /= radix;
        axis->output_stride *= radix;
        axis->taps = axis->stride = 1;
    }
}

/* By Euclid's extended algorithm, for numbers without a common divisor. */
static int64_t modular_inverse(int64_t value, int64_t modulus) {
    int64_t rests[2] = {modulus, value % modulus}, factors[2] = {0, 1};
    while (rests[1] != 0) {
        int64_t quotient = rests[0] / rests[1];
        int64_t rest = rests[0] % rests[1], factor = factors[0] - quotient * factors[1];
        rests[0] = rests[1], rests[1] = rest;
        factors[0] = factors[1], factors[1] = factor;
    }
    return (factors[0] + modulus) % modulus;
}

simt_axis pm_simt_axis(const conv_axis *axis, int32_t fold, int32_t run) {
    int64_t dilation = axis->taps > 1 ? axis->dilation : 1;
    int64_t common = pm_gcd(axis->stride, dilation);
    int64_t outputs = pm_ceil_div(axis->output, fold);
    int64_t padding_shift = pm_floor_div(axis->padding, axis->stride);
    return (simt_axis){
        .input_stride = axis->input_stride,
        .output_stride = axis->output_stride,
        .weight_stride = axis->weight_stride,
        .positions = pm_simt_divisor(pm_ceil_div(outputs, (int64_t)axis->stride * run)),
        .phases = pm_simt_divisor(pm_min(axis->stride, outputs)),
        .common = pm_simt_divisor(common),
        .tap_step = pm_simt_divisor(axis->stride / common),
        .shift_step = (i32)(dilation / common),
        .inverse = (i32)modular_inverse(dilation / common, axis->stride / common),
        .input = axis->input,
        .output = axis->output,
        .taps = axis->taps,
        .stride = axis->stride,
        .padding_shift = (i32)padding_shift,
        .padding_rest = (i32)(axis->padding - padding_shift * axis->stride),
    };
}

/* Here and below, numbers are all multiples of four if their bitwise union is. */
static void find_input_quads(pm_simt_layer *layer) {
    simt_conv *p = &layer->parameters;
    const simt_axis *width = &p->axes[AXIS_W];
    int64_t outer =
        p->input_batch_stride | p->axes[AXIS_D].input_stride | p->axes[AXIS_H].input_stride;
    layer->contiguous_rows = width->input_stride == 1;
    if (!layer->contiguous_rows) {
        p->input_has_quads =
            p->input_channel_stride == 1 && (outer | width->input_stride | p->in_channels) % 4 == 0;
    } else if (layer->form.is_direct && width->taps == 1 && width->stride == 1) {
        layer->aligned_input = (4 - width->padding_shift % 4) % 4;
        p->input_has_quads = (outer | p->input_channel_stride | width->input) % 4 == 0;
    }
}

static void find_output_quads(pm_simt_layer *layer, bool writes_channels) {
    simt_conv *p = &layer->parameters;
    const simt_axis *width = &p->axes[AXIS_W];
    int64_t outer = p->output_batch_stride | p->output_group_stride |
                    p->axes[AXIS_D].output_stride | p->axes[AXIS_H].output_stride;
    for (int i = 1; i < SIMT_DIGITS; i++)
        outer |= p->digits[i].output_stride;
    const simt_digit *least = &p->digits[0];
    layer->quad_rows = layer->quad_columns = 1;
    if (writes_channels && (!layer->form.is_direct || p->out_channels >= 4)) {
        layer->quad_columns = 4;
        p->output_has_quads = (outer | p->output_fold_stride | p->out_channels) % 4 == 0;
    } else if (!least->is_channel && layer->fold == 2 && least->radix.value % 2 == 0) {
        layer->quad_columns = 2;
        p->output_has_quads = p->output_fold_stride == 1 && outer % 4 == 0;
    } else {
        layer->quad_rows = 4 / layer->fold;
        p->output_has_quads = p->output_fold_stride == 1 &&
                              width->stride * width->output_stride == layer->fold &&
                              (outer | least->output_stride | width->output) % 4 == 0;
    }
}

void pm_simt_layer_init(pm_simt_layer *layer, const conv_geometry *geometry, pm_simt_form form) {
    *layer = (pm_simt_layer){.form = form, .has_long_sums = has_long_sums(geometry, form.type)};
    conv_geometry simple = *geometry;
    lay_out_weights(layer, &simple);
    simple = simplify(&simple);
    bool is_product = !form.is_direct && !layer->packed_weights && pm_simt_is_product(&simple) &&
                      (pm_simt_is_product(geometry) || pm_simt_is_point(geometry));
    bool writes_channels = pm_simt_writes_channels(geometry);
    drop_idle_strides(&simple);
    fold_width(layer, &simple.axes[AXIS_W], simple.out_channels);
    make_columns(layer, &simple, is_product, writes_channels || !is_product);

    simt_conv *p = &layer->parameters;
    layer->positions = p->batch = simple.batch;
    for (int a = 0; a < AXES; a++) {
        bool is_width = a == AXIS_W;
        p->axes[a] = pm_simt_axis(&simple.axes[a], is_width ? layer->fold : 1,
                                  is_width && form.is_direct ? PM_SIMT_RUN : 1);
        layer->positions *= p->axes[a].positions.value;
    }
    p->input_batch_stride = simple.input_batch_stride;
    p->input_channel_stride = simple.input_channel_stride;
    p->output_batch_stride = simple.output_batch_stride;
    p->output_group_stride =
        simple.groups > 1 ? simple.out_channels * simple.output_channel_stride : 0;
    p->weight_first = simple.weight_first;
    p->column_tiles = p->slices = p->thread_groups = pm_simt_divisor(1);
    p->block_groups = pm_simt_divisor(simple.groups);
    p->in_channels = p->slice_channels = simple.in_channels;
    p->out_channels = simple.out_channels;
    p->is_final = 1;
    p->relu = simple.relu;
    find_input_quads(layer);
    find_output_quads(layer, writes_channels);
}

bool pm_simt_needs_wide_indices(const pm_simt_layer *layer) {
    const simt_conv *p = &layer->parameters;
    double groups = (double)p->block_groups.value * p->thread_groups.value;
    double input = (groups * p->in_channels + OVERHANG / 4) * (double)p->input_channel_stride;
    double weight = groups * (double)p->weight_group_stride +
                    OVERHANG * (double)(p->weight_channel_stride + p->digits[0].weight_stride);
    double output = (groups - 1) * (double)p->output_group_stride +
                    p->slices.value * (double)p->output_slice_stride;
    double count = (double)layer->positions * p->thread_groups.value + OVERHANG;
    for (int i = 0; i < SIMT_DIGITS; i++)
        output += p->digits[i].radix.value * (double)p->digits[i].output_stride;
    for (int a = 0; a < AXES; a++) {
        const simt_axis *axis = &p->axes[a];
        double positions = axis->positions.value;
        if (a == AXIS_W)
            positions = positions * (layer->form.is_direct ? PM_SIMT_RUN : 1) + layer->shifts;
        double shifts = abs(axis->padding_shift) + 1 + (double)axis->taps * axis->shift_step;
        input += (positions + shifts) * (double)axis->input_stride;
        weight += axis->tap_step.value * (double)axis->weight_stride;
        output += positions * axis->stride * (double)pm_max(axis->output_stride, layer->fold);
        count += 2.0 * axis->stride * axis->inverse;
    }
    return input > INT32_MAX || weight > INT32_MAX || output > INT32_MAX || count > INT32_MAX;
}
