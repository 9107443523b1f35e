#include "tools/operation.h"

#include "tools/dtype.h"
#include "tools/placement.h"

#include <inttypes.h>

static exit_status read_product(const options *given, problem *p) {
    return product_read(given, &p->product);
}

static problem_summary summarize(const problem *p) {
    const portmem_gemm_desc *desc = &p->product.desc;
    const portmem_gemm_sizes *sizes = &p->product.sizes;
    problem_summary s = {
        .type = desc->a_type,
        .batch = desc->batch,
        .tensors = {{"a", sizes->a_bytes}, {"b", sizes->b_bytes}},
        .tensor_count = 2,
    };
    if (p->product.has_bias)
        s.tensors[s.tensor_count++] = (tensor){"bias", sizes->bias_bytes};
    s.tensors[s.tensor_count++] = (tensor){"d", sizes->d_bytes};
    format_into(
        s.text, "gemm, %s, m %" PRId64 ", n %" PRId64 ", k %" PRId64 ", batch %" PRId64 "%s%s",
        dtype_names[s.type], desc->m, desc->n, desc->k, desc->batch,
        desc->transpose_a ? ", A transposed" : "", desc->transpose_b ? ", B transposed" : "");
    return s;
}

static portmem_status set_batch(problem *p, int64_t batch) {
    p->product.desc.batch = batch;
    return portmem_gemm_get_sizes(&p->product.desc, &p->product.sizes);
}

static portmem_status plan(const problem *p, portmem_context *context,
                           const portmem_plan_options *plan_options, portmem_plan **made) {
    return portmem_gemm_plan(context, &p->product.desc, plan_options, made);
}

/* C is loaded into D. */
static portmem_status enqueue(const job *j, progress *line) {
    const product *p = &j->problem->product;
    portmem_gemm_args args =
        PORTMEM_GEMM_ARGS(.a = job_find(j, "a")->operand, .b = job_find(j, "b")->operand,
                          .c = job_find(j, "d")->operand, .bias = job_find(j, "bias")->operand,
                          .d = job_find(j, "d")->operand, .progress = line ? progress_show : NULL,
                          .progress_user_data = line);
    return portmem_gemm_run(j->plan, j->queue, p->alpha, p->beta, &args);
}

static portmem_status plan_stream(const problem *p, portmem_context *context,
                                  const portmem_plan_options *plan_options, uint64_t budget_bytes,
                                  portmem_stream_plan **made) {
    return portmem_gemm_stream_plan(context, &p->product.desc, plan_options, budget_bytes, made);
}

static portmem_status stream(const job *j, progress *line) {
    const product *p = &j->problem->product;
    portmem_gemm_stream_args args =
        PORTMEM_GEMM_STREAM_ARGS(.a = job_find(j, "a")->host, .b = job_find(j, "b")->host,
                                 .c = job_find(j, "d")->host, .bias = job_find(j, "bias")->host,
                                 .d = job_find(j, "d")->host,
                                 .progress = line ? progress_show : NULL,
                                 .progress_user_data = line);
    return portmem_gemm_stream_run(j->stream, j->queue, p->alpha, p->beta, &args);
}

const operation gemm_operation = {
    read_product, summarize, set_batch, plan, enqueue, product_sample, plan_stream, stream,
};
