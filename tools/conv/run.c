/* portmem run conv-transpose */
#include "tools/run.h"

#include "tools/dtype.h"

#include <inttypes.h>

typedef struct arrays {
    array input, weight, bias;
} arrays;

static exit_status open_arrays(const options *given, run_setup *setup, arrays *r) {
    TRY(option_require(given, OPTION_INPUT));
    TRY(option_require(given, OPTION_WEIGHT));
    TRY(option_require(given, OPTION_OUTPUT));
    TRY(run_open(setup, given, OPTION_INPUT, &r->input));
    TRY(run_open(setup, given, OPTION_WEIGHT, &r->weight));
    TRY(run_open(setup, given, OPTION_BIAS, &r->bias));
    const array *other = r->bias.data && r->bias.type != r->input.type ? &r->bias : &r->weight;
    if (other->type != r->input.type && !given->text[OPTION_DTYPE])
        return BAD_INPUT("the input is %s, but the %s is %s; --dtype f32 converts both",
                         dtype_names[r->input.type], other == &r->bias ? "bias" : "weight",
                         dtype_names[other->type]);
    return EXIT_OK;
}

static exit_status read_layer(const options *given, const arrays *r, layer *l) {
    const array *weight = &r->weight;
    int rank = weight->rank - 2;
    if (rank < 1 || rank > PORTMEM_MAX_SPATIAL_RANK)
        return BAD_INPUT("the weight has shape %s, but needs (Cin, Cout/groups) and 1 to 3 sizes",
                         SHAPE_TEXT(weight));
    if (r->input.rank != weight->rank && r->input.rank != weight->rank - 1)
        return BAD_INPUT("the input has shape %s, but a weight of shape %s needs an input of %d "
                         "axes, or %d without a batch",
                         SHAPE_TEXT(&r->input), SHAPE_TEXT(weight), rank + 2, rank + 1);
    array input = r->input.rank < weight->rank ? array_with_leading_axis(r->input) : r->input;
    if (input.shape[1] != weight->shape[0])
        return BAD_INPUT("the input %s has %" PRId64 " channels, but the weight %s is for %" PRId64
                         "; its shape is (Cin, Cout/groups, kernel sizes)",
                         SHAPE_TEXT(&r->input), input.shape[1], SHAPE_TEXT(weight),
                         weight->shape[0]);
    int64_t groups = 1, out_channels;
    TRY(option_integer(given, OPTION_GROUPS, 1, &groups));
    if (__builtin_mul_overflow(weight->shape[1], groups, &out_channels))
        return BAD_INPUT("--groups is %" PRId64 ", and the output's channels overflow", groups);
    *l = (layer){
        .desc = PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = rank, .batch = input.shape[0],
                                            .in_channels = input.shape[1],
                                            .out_channels = out_channels, .input_type = input.type),
        .has_bias = r->bias.data != NULL,
    };
    for (int i = 0; i < rank; i++) {
        l->desc.input_size[i] = input.shape[2 + i];
        l->desc.kernel_size[i] = weight->shape[2 + i];
    }
    TRY(layer_read_geometry(given, l));
    if (l->has_bias && (r->bias.rank != 1 || r->bias.shape[0] != out_channels))
        return BAD_INPUT("the bias has shape %s, but the output has %" PRId64 " channels",
                         SHAPE_TEXT(&r->bias), out_channels);
    return EXIT_OK;
}

/* The input's type, and a batch axis only if it has one. */
static array output_like(const array *input, const layer *l) {
    array output = *input;
    int first_size = input->rank - l->desc.spatial_rank;
    output.shape[first_size - 1] = l->desc.out_channels;
    for (int i = 0; i < l->desc.spatial_rank; i++)
        output.shape[first_size + i] = l->sizes.output_size[i];
    return output;
}

static exit_status read_files(const options *given, run_setup *setup) {
    arrays r;
    layer *l = &setup->problem.layer;
    TRY(open_arrays(given, setup, &r));
    TRY(read_layer(given, &r, l));
    int moved = l->desc.input_layout == PORTMEM_LAYOUT_CHANNELS_LAST ? l->desc.spatial_rank : 0;
    run_load(setup, "input", array_with_axis_last(r.input, r.input.rank - moved - 1));
    run_load(setup, "weight", r.weight);
    if (l->has_bias)
        run_load(setup, "bias", r.bias);
    setup->output = output_like(&r.input, l);
    setup->output_trailing_axes = moved;
    return EXIT_OK;
}

static exit_status run(const options *given, json_t *result) {
    return run_operation(&conv_transpose_operation, read_files, given, result);
}

const command run_conv_transpose_command = {
    .verb = "run",
    .subject = "conv-transpose",
    .summary = "Compute a transposed convolution of .npy files",
    .example = "run conv-transpose --input x.npy --weight w.npy --stride 2 --output y.npy",
    .accepted = (const option_id[]){OPTION_INPUT, OPTION_WEIGHT, OPTION_BIAS, OPTION_OUTPUT,
                                    LAYER_GEOMETRY_OPTIONS, JOB_OPTIONS, OPTION_END},
    .run = run,
};
