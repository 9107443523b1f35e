#include "tools/operation.h"

#include "tools/dtype.h"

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
        .tensors = {{"a", sizes->a_bytes}, {"b", sizes->b_bytes}, {"d", sizes->d_bytes}},
        .tensor_count = 3,
    };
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

static exit_status load(problem *p, job *j, portmem_operand *output) {
    TRY(product_prepare(&p->product, j));
    *output = p->product.args.d;
    return product_fill_random(&p->product, j);
}

static exit_status sample(const problem *p, const job *j, sample_check *check) {
    return product_sample(&p->product, j, check);
}

const operation gemm_operation = {
    read_product, summarize, set_batch, plan, load, product_enqueue, sample,
};
