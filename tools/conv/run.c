/* portmem run conv-transpose */
#include "tools/command.h"
#include "tools/conv/layer.h"
#include "tools/dtype.h"
#include "tools/npy.h"
#include "tools/printing.h"

#include <inttypes.h>

typedef struct resources {
    input_file input_file, weight_file, bias_file;
    array input, weight, bias, output;
    output_file output_file;
    job job;
} resources;

static exit_status open_arrays(const options *given, resources *r) {
    TRY(option_require(given, OPTION_INPUT));
    TRY(option_require(given, OPTION_WEIGHT));
    TRY(option_require(given, OPTION_OUTPUT));
    TRY(npy_open(given->text[OPTION_INPUT], &r->input_file, &r->input));
    TRY(npy_open(given->text[OPTION_WEIGHT], &r->weight_file, &r->weight));
    if (given->text[OPTION_BIAS])
        TRY(npy_open(given->text[OPTION_BIAS], &r->bias_file, &r->bias));
    const array *other = r->bias.data && r->bias.type != r->input.type ? &r->bias : &r->weight;
    if (other->type != r->input.type && !given->text[OPTION_DTYPE])
        return BAD_INPUT("the input is %s, but the %s is %s; --dtype f32 converts both",
                         dtype_names[r->input.type], other == &r->bias ? "bias" : "weight",
                         dtype_names[other->type]);
    return EXIT_OK;
}

static exit_status read_layer(const options *given, const resources *r, layer *l) {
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

static array in_device_order(const array *tensor, const layer *l) {
    if (l->desc.input_layout != PORTMEM_LAYOUT_CHANNELS_LAST)
        return *tensor;
    return array_with_axis_last(*tensor, tensor->rank - l->desc.spatial_rank - 1);
}

static exit_status compute(const options *given, resources *r, json_t *result) {
    layer l;
    job *j = &r->job;
    TRY(open_arrays(given, r));
    TRY(read_layer(given, r, &l));
    TRY(job_open(given, j));
    TRY(output_file_open(given->text[OPTION_OUTPUT], &r->output_file));
    TRY(layer_prepare(&l, j));
    r->output = output_like(&r->input, &l);
    TRY(npy_create(&r->output_file, &r->output));

    portmem_dtype type = l.desc.input_type;
    array input = in_device_order(&r->input, &l), output = in_device_order(&r->output, &l);
    TRY(array_upload(j->queue, &input, type, l.args.input.buffer));
    TRY(array_upload(j->queue, &r->weight, type, l.args.weight.buffer));
    if (l.has_bias)
        TRY(array_upload(j->queue, &r->bias, type, l.args.bias.buffer));
    TRY(job_run(j, layer_enqueue, &l));
    TRY(array_download(j->queue, l.args.output.buffer, type, &output));
    /* Down a pipe, which may be standard output, goes the array alone. */
    if (!r->output_file.destination)
        silence_text();
    TRY(output_file_commit(&r->output_file));
    say("wrote      %s, %s %s\n", given->text[OPTION_OUTPUT], dtype_names[r->output.type],
        SHAPE_TEXT(&r->output));
    return layer_report(&l, j, result);
}

static exit_status run(const options *given, json_t *result) {
    resources r = {0};
    exit_status status = compute(given, &r, result);
    job_close(&r.job);
    output_file_close(&r.output_file);
    input_file_close(&r.input_file);
    input_file_close(&r.weight_file);
    input_file_close(&r.bias_file);
    return status;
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
