#include "tests/support/conv_reference.h"

#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

int64_t elements_of(const int64_t shape[5]) {
    return shape[0] * shape[1] * shape[2] * shape[3] * shape[4];
}

static int64_t volume_of(const int64_t shape[5]) {
    return shape[2] * shape[3] * shape[4];
}

static float *random_floats(rng *random, portmem_dtype type, int64_t count) {
    float *values = test_calloc(count, sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)round_to_type(type, rng_float(random));
    return values;
}

conv_reference conv_reference_create(const portmem_conv_transpose_desc *desc, bool has_bias,
                                     uint64_t seed) {
    int64_t groups = desc->groups ? desc->groups : 1;
    conv_reference r = {
        .input_shape = {desc->batch, desc->in_channels, 1, 1, 1},
        .weight_shape = {desc->in_channels, desc->out_channels / groups, 1, 1, 1},
        .output_shape = {desc->batch, desc->out_channels, 1, 1, 1},
        .stride = {1, 1, 1},
        .dilation = {1, 1, 1},
        .relu = desc->activation == PORTMEM_ACTIVATION_RELU,
        .scale = desc->input_type == PORTMEM_DTYPE_F64 ? 1 + 0x1p-27 : 1,
    };
    for (int i = 0, a = 3 - desc->spatial_rank; a < 3; i++, a++) {
        r.stride[a] = desc->stride[i] ? desc->stride[i] : 1;
        r.dilation[a] = desc->dilation[i] ? desc->dilation[i] : 1;
        r.padding[a] = desc->padding_begin[i];
        r.input_shape[2 + a] = desc->input_size[i];
        r.weight_shape[2 + a] = desc->kernel_size[i];
        r.output_shape[2 + a] = (desc->input_size[i] - 1) * r.stride[a] +
                                (desc->kernel_size[i] - 1) * r.dilation[a] + 1 +
                                desc->output_padding[i] - r.padding[a] - desc->padding_end[i];
    }
    rng random = {seed};
    r.input = random_floats(&random, desc->input_type, elements_of(r.input_shape));
    r.weight = random_floats(&random, desc->input_type, elements_of(r.weight_shape));
    r.bias = has_bias ? random_floats(&random, desc->input_type, desc->out_channels) : NULL;
    return r;
}

void conv_reference_destroy(conv_reference *r) {
    free(r->input);
    free(r->weight);
    free(r->bias);
}

static void split_index(int64_t index, const int64_t shape[5], int64_t at[3]) {
    for (int a = 2; a >= 0; index /= shape[2 + a--])
        at[a] = index % shape[2 + a];
}

static int64_t group_inputs(const conv_reference *r) {
    return r->input_shape[1] / (r->output_shape[1] / r->weight_shape[1]);
}

/* Adds what one input position gives one output through one tap, over its group's channels. */
static void add_terms(const conv_reference *r, int64_t sample, int64_t out_channel,
                      int64_t position, int64_t tap, exact_sum *sum) {
    int64_t outs = r->weight_shape[1], ins = group_inputs(r), first = out_channel / outs * ins;
    for (int64_t c = first; c < first + ins; c++) {
        double x =
            r->input[(sample * r->input_shape[1] + c) * volume_of(r->input_shape) + position];
        double w = r->weight[(c * outs + out_channel % outs) * volume_of(r->weight_shape) + tap];
        sum->value += x * r->scale * w * r->scale;
        sum->magnitude += fabs(x * w);
    }
}

static void finish(const conv_reference *r, int64_t index, exact_sum *sum) {
    double bias = r->bias ? r->bias[index / volume_of(r->output_shape) % r->output_shape[1]] : 0;
    sum->value += bias * r->scale;
    sum->magnitude += fabs(bias);
    if (r->relu && sum->value < 0)
        sum->value = 0;
}

int64_t conv_reference_landing(const conv_reference *r, int64_t position, int64_t tap) {
    int64_t from[3], offset[3], index = 0;
    split_index(position, r->input_shape, from);
    split_index(tap, r->weight_shape, offset);
    for (int a = 0; a < 3; a++) {
        int64_t to = from[a] * r->stride[a] + offset[a] * r->dilation[a] - r->padding[a];
        if (to < 0 || to >= r->output_shape[2 + a])
            return -1;
        index = index * r->output_shape[2 + a] + to;
    }
    return index;
}

exact_sum *conv_reference_scatter(const conv_reference *r) {
    int64_t count = elements_of(r->output_shape), channels = r->output_shape[1];
    exact_sum *output = test_calloc(count, sizeof *output);
    for (int64_t position = 0; position < volume_of(r->input_shape); position++) {
        for (int64_t tap = 0; tap < volume_of(r->weight_shape); tap++) {
            int64_t to = conv_reference_landing(r, position, tap);
            for (int64_t map = 0; to >= 0 && map < r->output_shape[0] * channels; map++)
                add_terms(r, map / channels, map % channels, position, tap,
                          &output[map * volume_of(r->output_shape) + to]);
        }
    }
    for (int64_t i = 0; i < count; i++)
        finish(r, i, &output[i]);
    return output;
}

exact_sum conv_reference_sample(const conv_reference *r, int64_t index) {
    int64_t map = index / volume_of(r->output_shape), to[3], offset[3];
    split_index(index, r->output_shape, to);
    exact_sum sum = {0};
    for (int64_t tap = 0; tap < volume_of(r->weight_shape); tap++) {
        split_index(tap, r->weight_shape, offset);
        int64_t position = 0;
        for (int a = 0; a < 3 && position >= 0; a++) {
            int64_t reach = to[a] + r->padding[a] - offset[a] * r->dilation[a];
            bool exists = reach >= 0 && reach % r->stride[a] == 0 &&
                          reach / r->stride[a] < r->input_shape[2 + a];
            position = exists ? position * r->input_shape[2 + a] + reach / r->stride[a] : -1;
        }
        if (position >= 0)
            add_terms(r, map / r->output_shape[1], map % r->output_shape[1], position, tap, &sum);
    }
    finish(r, index, &sum);
    return sum;
}
