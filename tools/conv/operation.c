#include "tools/operation.h"

#include "tools/dtype.h"
#include "tools/placement.h"

#include <inttypes.h>

static exit_status read_layer(const options *given, problem *p) {
    return layer_read(given, &p->layer);
}

static const char *axes_text(const int64_t *values, int rank, char text[CELL_BYTES]) {
    for (int i = 0; i < rank; i++)
        append_text(text, "x", FORMAT("%" PRId64, values[i]));
    return text;
}

static problem_summary summarize(const problem *p) {
    const portmem_conv_transpose_desc *desc = &p->layer.desc;
    const portmem_conv_transpose_sizes *sizes = &p->layer.sizes;
    problem_summary s = {
        .type = desc->input_type,
        .batch = desc->batch,
        .tensors = {{"input", sizes->input_bytes}, {"weight", sizes->weight_bytes}},
        .tensor_count = 2,
        .has_column_buffer = true,
        .column_buffer_bytes = sizes->column_buffer_bytes,
    };
    if (p->layer.has_bias)
        s.tensors[s.tensor_count++] = (tensor){"bias", sizes->bias_bytes};
    s.tensors[s.tensor_count++] = (tensor){"output", sizes->output_bytes};
#define AXES(values) axes_text(values, desc->spatial_rank, (char[CELL_BYTES]){0})
    format_into(s.text,
                "conv-transpose, %s, %" PRId64 "x%" PRId64 "x%s to %" PRId64 "x%" PRId64
                "x%s, kernel %s, stride %s",
                dtype_names[s.type], desc->batch, desc->in_channels, AXES(desc->input_size),
                desc->batch, desc->out_channels, AXES(sizes->output_size), AXES(desc->kernel_size),
                AXES(desc->stride));
#undef AXES
    return s;
}

static portmem_status set_batch(problem *p, int64_t batch) {
    p->layer.desc.batch = batch;
    return portmem_conv_transpose_get_sizes(&p->layer.desc, &p->layer.sizes);
}

static portmem_status plan(const problem *p, portmem_context *context,
                           const portmem_plan_options *plan_options, portmem_plan **made) {
    return portmem_conv_transpose_plan(context, &p->layer.desc, plan_options, made);
}

static portmem_status enqueue(const job *j, progress *line) {
    portmem_conv_transpose_args args =
        PORTMEM_CONV_TRANSPOSE_ARGS(.input = job_find(j, "input")->operand,
                                    .weight = job_find(j, "weight")->operand,
                                    .bias = job_find(j, "bias")->operand,
                                    .output = job_find(j, "output")->operand,
                                    .progress = line ? progress_show : NULL,
                                    .progress_user_data = line);
    return portmem_conv_transpose_run(j->plan, j->queue, &args);
}

static portmem_status plan_stream(const problem *p, portmem_context *context,
                                  const portmem_plan_options *plan_options, uint64_t budget_bytes,
                                  portmem_stream_plan **made) {
    return portmem_conv_transpose_stream_plan(context, &p->layer.desc, plan_options, budget_bytes,
                                              made);
}

static portmem_status stream(const job *j, progress *line) {
    portmem_conv_stream_args args =
        PORTMEM_CONV_STREAM_ARGS(.input = job_find(j, "input")->host,
                                 .weight = job_find(j, "weight")->host,
                                 .bias = job_find(j, "bias")->host,
                                 .output = job_find(j, "output")->host,
                                 .progress = line ? progress_show : NULL,
                                 .progress_user_data = line);
    return portmem_conv_transpose_stream_run(j->stream, j->queue, &args);
}

const operation conv_transpose_operation = {
    read_layer, summarize, set_batch, plan, enqueue, layer_sample, plan_stream, stream,
};
