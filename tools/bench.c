#include "tools/bench.h"

#include "tools/placement.h"
#include "tools/printing.h"

#include <math.h>

#define FIRST_SWEPT_BYTES 1024

static exit_status add_sweep_row(job *j, int64_t repeat, json_t *rows) {
    portmem_plan_info info = PORTMEM_PLAN_INFO();
    TRY_LIBRARY(portmem_plan_get_info(j->plan, &info));
    json_t *last = json_array_get(rows, json_array_size(rows) - 1);
    if (last && (uint64_t)json_integer_value(json_object_get(last, "workspace_bytes")) ==
                    info.workspace_bytes)
        return EXIT_OK;
    TRY(job_bench(j, repeat));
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
static exit_status sweep(job *j, int64_t repeat, json_t *result) {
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
            j->operation->plan(j->problem, j->context, &limited.plan_options, &limited.plan);
        /* A vendor's library may have no way to run within a small limit. */
        if (planned == PORTMEM_ERROR_UNSUPPORTED)
            continue;
        TRY_LIBRARY(planned);
        status = add_sweep_row(&limited, repeat, rows);
        portmem_plan_destroy(limited.plan);
    }
    return status == EXIT_OK ? add_sweep_row(j, repeat, rows) : status;
}

static exit_status measure(const operation *op, const options *given, problem *p, job *j,
                           json_t *result) {
    int64_t repeat = 0;
    TRY(op->read(given, p));
    TRY(option_integer(given, OPTION_REPEAT, 1, &repeat));
    TRY(job_open(given, j));
    TRY(given->text[OPTION_SWEEP] ? job_place_on_device(j, op, p, j->context)
                                  : job_place(j, op, p));
    TRY(job_load_random(j));
    if (given->text[OPTION_SWEEP])
        TRY(sweep(j, repeat, result));
    if (isinf(j->seconds))
        TRY(job_bench(j, repeat));
    TRY(job_report(j, result));
    sample_check check = {.type = j->type};
    TRY(op->sample(j, &check));
    return sample_check_report(&check, j->plan_options.math, result);
}

exit_status bench_operation(const operation *op, const options *given, json_t *result) {
    problem p;
    job j = {0};
    exit_status status = measure(op, given, &p, &j, result);
    job_close(&j);
    return status;
}
