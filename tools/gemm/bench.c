/* portmem bench gemm */
#include "tools/command.h"
#include "tools/gemm/product.h"
#include "tools/printing.h"
#include "tools/random_data.h"

#include <math.h>

#define CHECKED_OUTPUTS 256
#define CHECKED_TERMS 4000000 /* in all; long sums get fewer outputs */
#define FIRST_SWEPT_BYTES 1024

enum {
    SEED_A = 1,
    SEED_B,
    SEED_SAMPLES
};

static double expected_output(const portmem_gemm_desc *desc, int64_t index) {
    int64_t m = desc->m, n = desc->n, k = desc->k;
    int64_t column = index % n, row = index / n % m, batch = index / n / m;
    long double sum = 0;
    for (int64_t i = 0; i < k; i++)
        sum +=
            random_element((random_tensor){SEED_A, desc->a_type},
                           batch * m * k + (desc->transpose_a ? i * m + row : row * k + i)) *
            random_element((random_tensor){SEED_B, desc->b_type},
                           batch * k * n + (desc->transpose_b ? column * k + i : i * n + column));
    return desc->activation == PORTMEM_ACTIVATION_RELU ? fmax((double)sum, 0) : (double)sum;
}

exit_status product_fill_random(const product *p, const job *j) {
    TRY(random_fill(j->queue, (random_tensor){SEED_A, p->desc.a_type}, p->args.a,
                    p->sizes.a_bytes));
    TRY(random_fill(j->queue, (random_tensor){SEED_B, p->desc.b_type}, p->args.b,
                    p->sizes.b_bytes));
    return EXIT_OK;
}

exit_status product_sample(const product *p, const job *j, sample_check *check) {
    uint64_t outputs = (uint64_t)(p->desc.batch * p->desc.m * p->desc.n);
    double samples = fmax(16, fmin(CHECKED_OUTPUTS, CHECKED_TERMS / ((double)p->desc.k + 1)));
    for (uint64_t i = 0; i < (uint64_t)samples && outputs > 0; i++) {
        int64_t index = (int64_t)(random_bits(SEED_SAMPLES, i) % outputs);
        TRY(sample_check_add(check, j->queue, p->args.d, index, expected_output(&p->desc, index)));
    }
    return EXIT_OK;
}

static exit_status add_sweep_row(const product *p, job *j, int64_t repeat, json_t *rows) {
    portmem_plan_info info = PORTMEM_PLAN_INFO();
    TRY_LIBRARY(portmem_plan_get_info(j->plan, &info));
    json_t *last = json_array_get(rows, json_array_size(rows) - 1);
    if (last && (uint64_t)json_integer_value(json_object_get(last, "workspace_bytes")) ==
                    info.workspace_bytes)
        return EXIT_OK;
    TRY(job_bench(j, product_enqueue, p, repeat));
    double gflops = 2 * info.multiply_adds / j->seconds * 1e-9;
    json_t *row = json_object();
    put_count(row, "workspace_bytes", info.workspace_bytes);
    put_text(row, "tile", info.tile);
    put_real(row, "seconds", j->seconds);
    put_real(row, "gflops", gflops);
    json_array_append_new(rows, row);
    say("%12s %12.3f %10.1f   %s\n", SIZE_TEXT(info.workspace_bytes), j->seconds * 1e3, gflops,
        info.tile);
    return EXIT_OK;
}

/* Times each plan that the limits 0, 1 KiB, 2 KiB, 4 KiB... give, up to the job's own plan. */
static exit_status sweep(const product *p, job *j, int64_t repeat, json_t *result) {
    portmem_plan_info own = PORTMEM_PLAN_INFO();
    TRY_LIBRARY(portmem_plan_get_info(j->plan, &own));
    json_t *rows = json_array();
    json_object_set_new(result, "sweep", rows);
    say("%12s %12s %10s   %s\n", "workspace", "ms", "GFLOP/s", "tile");
    exit_status status = EXIT_OK;
    for (uint64_t limit = 0; limit < own.workspace_bytes && status == EXIT_OK;
         limit = limit ? 2 * limit : FIRST_SWEPT_BYTES) {
        job limited = *j;
        limited.plan_options.workspace_policy = PORTMEM_WORKSPACE_LIMIT;
        limited.plan_options.workspace_limit_bytes = limit;
        limited.plan_options.tile = NULL;
        portmem_status planned =
            portmem_gemm_plan(j->context, &p->desc, &limited.plan_options, &limited.plan);
        /* A vendor's library may have no way to run within a small limit. */
        if (planned == PORTMEM_ERROR_UNSUPPORTED)
            continue;
        TRY_LIBRARY(planned);
        status = add_sweep_row(p, &limited, repeat, rows);
        portmem_plan_destroy(limited.plan);
    }
    return status == EXIT_OK ? add_sweep_row(p, j, repeat, rows) : status;
}

static exit_status measure(const options *given, job *j, json_t *result) {
    product p;
    int64_t repeat = 0;
    TRY(product_read(given, &p));
    TRY(option_integer(given, OPTION_REPEAT, 1, &repeat));
    TRY(job_open(given, j));
    TRY(product_prepare(&p, j));
    TRY(product_fill_random(&p, j));
    if (given->text[OPTION_SWEEP])
        TRY(sweep(&p, j, repeat, result));
    if (isinf(j->seconds))
        TRY(job_bench(j, product_enqueue, &p, repeat));
    TRY(job_report(j, result));
    sample_check check = {.type = p.desc.d_type};
    TRY(product_sample(&p, j, &check));
    return sample_check_report(&check, j->plan_options.math, result);
}

static exit_status bench(const options *given, json_t *result) {
    job j = {0};
    exit_status status = measure(given, &j, result);
    job_close(&j);
    return status;
}

const command bench_gemm_command = {
    .verb = "bench",
    .subject = "gemm",
    .summary = "Time a matrix product on random data, and check its result",
    .example = "bench gemm --m 64 --n 64 --k 262144 --transpose-b --sweep",
    .accepted = (const option_id[]){PRODUCT_SHAPE_OPTIONS, PRODUCT_FORM_OPTIONS, JOB_OPTIONS,
                                    OPTION_REPEAT, OPTION_SWEEP, OPTION_END},
    .run = bench,
};
