/* portmem run gemm */
#include "tools/command.h"
#include "tools/dtype.h"
#include "tools/gemm/product.h"
#include "tools/npy.h"
#include "tools/printing.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    A,
    B,
    C,
    BIAS,
    INPUTS
};

static const option_id input_options[INPUTS] = {OPTION_A, OPTION_B, OPTION_C, OPTION_BIAS};

typedef struct resources {
    input_file files[INPUTS];
    array inputs[INPUTS]; /* no data where the option was not given */
    output_file output_file;
    job job;
} resources;

static exit_status open_arrays(const options *given, resources *r) {
    TRY(option_require(given, OPTION_A));
    TRY(option_require(given, OPTION_B));
    TRY(option_require(given, OPTION_OUTPUT));
    for (int i = 0; i < INPUTS; i++) {
        const char *path = given->text[input_options[i]], *name = option_name(input_options[i]);
        const array *input = &r->inputs[i];
        if (!path)
            continue;
        TRY(npy_open(path, &r->files[i], &r->inputs[i]));
        if (input->type != r->inputs[A].type && !given->text[OPTION_DTYPE])
            return BAD_INPUT("--a is %s, but --%s is %s; --dtype converts both",
                             dtype_names[r->inputs[A].type], name, dtype_names[input->type]);
        if (i != BIAS && input->rank != 2 && input->rank != 3)
            return BAD_INPUT("--%s has shape %s, but needs 2 axes, or 3 for a batch", name,
                             SHAPE_TEXT(input));
    }
    return EXIT_OK;
}

static exit_status read_scalar(const options *given, option_id id, double *value) {
    const char *text = given->text[id];
    if (!text)
        return EXIT_OK;
    char *end;
    *value = strtod(text, &end);
    if (end == text || *end || !isfinite(*value))
        return BAD_INPUT("--%s is \"%s\", but takes a finite number", option_name(id), text);
    return EXIT_OK;
}

static array with_batch(const array *matrix) {
    return matrix->rank == 2 ? array_with_leading_axis(*matrix) : *matrix;
}

/* As in NumPy, a single matrix serves every product of a batch. */
static exit_status read_batch(const resources *r, portmem_gemm_desc *desc) {
    desc->batch = 1;
    for (int i = A; i <= C; i++) {
        const array *input = &r->inputs[i];
        if (input->rank != 3 || input->shape[0] == 1)
            continue;
        if (desc->batch != 1 && desc->batch != input->shape[0])
            return BAD_INPUT("--%s has shape %s, but the batch has %" PRId64 " matrices",
                             option_name(input_options[i]), SHAPE_TEXT(input), desc->batch);
        desc->batch = input->shape[0];
    }
    desc->batching = PORTMEM_BATCHING_STRIDED;
    desc->a_batch_stride_elements = with_batch(&r->inputs[A]).shape[0] > 1 ? desc->m * desc->k : 0;
    desc->b_batch_stride_elements = with_batch(&r->inputs[B]).shape[0] > 1 ? desc->k * desc->n : 0;
    if (__builtin_mul_overflow(desc->m, desc->n, &desc->d_batch_stride_elements))
        return BAD_INPUT("the size of the product overflows");
    desc->c_batch_stride_elements = desc->d_batch_stride_elements;
    return EXIT_OK;
}

static exit_status check_addends(const resources *r, const product *p) {
    const array *c = &r->inputs[C], *bias = &r->inputs[BIAS];
    int64_t m = p->desc.m, n = p->desc.n;
    if (p->beta != 0 && !c->data)
        return BAD_INPUT("--beta is %g, but --c is missing", p->beta);
    if (c->data && (c->shape[c->rank - 2] != m || c->shape[c->rank - 1] != n))
        return BAD_INPUT("--c has shape %s, but the product is %" PRId64 " x %" PRId64,
                         SHAPE_TEXT(c), m, n);
    if (bias->data && (bias->rank != 1 || bias->shape[0] != n))
        return BAD_INPUT("--bias has shape %s, but the product has %" PRId64 " columns",
                         SHAPE_TEXT(bias), n);
    return EXIT_OK;
}

static exit_status read_product(const options *given, const resources *r, product *p) {
    array a = with_batch(&r->inputs[A]), b = with_batch(&r->inputs[B]);
    int a_terms = given->text[OPTION_TRANSPOSE_A] ? 1 : 2;
    int b_terms = given->text[OPTION_TRANSPOSE_B] ? 2 : 1;
    if (a.shape[a_terms] != b.shape[b_terms])
        return BAD_INPUT("--a has shape %s and --b %s, so k is both %" PRId64 " and %" PRId64
                         "; see --transpose-a and --transpose-b",
                         SHAPE_TEXT(&r->inputs[A]), SHAPE_TEXT(&r->inputs[B]), a.shape[a_terms],
                         b.shape[b_terms]);
    *p = (product){
        .desc = PORTMEM_GEMM_DESC(.m = a.shape[3 - a_terms], .n = b.shape[3 - b_terms],
                                  .k = a.shape[a_terms], .a_type = a.type),
        .alpha = 1,
        .has_bias = r->inputs[BIAS].data != NULL,
    };
    TRY(read_scalar(given, OPTION_ALPHA, &p->alpha));
    TRY(read_scalar(given, OPTION_BETA, &p->beta));
    TRY(read_batch(r, &p->desc));
    TRY(check_addends(r, p));
    return product_read_form(given, p);
}

static exit_status upload(const resources *r, const product *p) {
    portmem_queue *queue = r->job.queue;
    portmem_dtype type = p->desc.a_type;
    if (p->sizes.d_bytes == 0)
        return EXIT_OK;
    TRY(array_upload(queue, &r->inputs[A], type, p->args.a.buffer));
    TRY(array_upload(queue, &r->inputs[B], type, p->args.b.buffer));
    if (p->has_bias)
        TRY(array_upload(queue, &r->inputs[BIAS], type, p->args.bias.buffer));
    if (p->beta == 0)
        return EXIT_OK;
    array c = with_batch(&r->inputs[C]);
    c.strides_bytes[0] = c.shape[0] > 1 ? c.strides_bytes[0] : 0;
    c.shape[0] = p->desc.batch;
    return array_upload(queue, &c, type, p->args.c.buffer);
}

/* A's type, and a batch axis only if an input has one. */
static array describe_output(const resources *r, const portmem_gemm_desc *desc) {
    array output = {.type = r->inputs[A].type, .rank = 2, .shape = {desc->m, desc->n}};
    if (r->inputs[A].rank == 3 || r->inputs[B].rank == 3 || r->inputs[C].rank == 3) {
        output = array_with_leading_axis(output);
        output.shape[0] = desc->batch;
    }
    return output;
}

static exit_status compute(const options *given, resources *r, json_t *result) {
    product p;
    job *j = &r->job;
    TRY(open_arrays(given, r));
    TRY(read_product(given, r, &p));
    TRY(job_open(given, j));
    TRY(output_file_open(given->text[OPTION_OUTPUT], &r->output_file));
    TRY(product_prepare(&p, j));
    array output = describe_output(r, &p.desc);
    TRY(npy_create(&r->output_file, &output));
    TRY(upload(r, &p));
    TRY(job_run(j, product_enqueue, &p));
    TRY(array_download(j->queue, p.args.d.buffer, p.desc.d_type, &output));
    /* Down a pipe, which may be standard output, goes the array alone. */
    if (!r->output_file.destination)
        silence_text();
    TRY(output_file_commit(&r->output_file));
    say("wrote      %s, %s %s\n", given->text[OPTION_OUTPUT], dtype_names[output.type],
        SHAPE_TEXT(&output));
    if (r->inputs[C].data && !given->text[OPTION_BETA])
        fprintf(stderr, "portmem: warning: --c was not used, since --beta defaults to 0\n");
    return job_report(j, result);
}

static exit_status run(const options *given, json_t *result) {
    resources r = {0};
    exit_status status = compute(given, &r, result);
    job_close(&r.job);
    output_file_close(&r.output_file);
    for (int i = 0; i < INPUTS; i++)
        input_file_close(&r.files[i]);
    return status;
}

const command run_gemm_command = {
    .verb = "run",
    .subject = "gemm",
    .summary = "Compute activation(alpha A B + beta C + bias) of .npy files",
    .example = "run gemm --a x.npy --b w.npy --transpose-b --bias v.npy --output y.npy",
    .accepted =
        (const option_id[]){OPTION_A, OPTION_B, OPTION_C, OPTION_BIAS, OPTION_OUTPUT, OPTION_ALPHA,
                            OPTION_BETA, PRODUCT_FORM_OPTIONS, JOB_OPTIONS, OPTION_END},
    .run = run,
};
