#include "tools/job.h"

#include "tools/placement.h"
#include "tools/printing.h"
#include "tools/stream_report.h"

#include <math.h>
#include <string.h>

/* Waiting for a GPU takes about as long as a small layer does, so short runs share one wait. */
#define BATCH_SECONDS 1e-3
#define MOST_BATCH_RUNS 100

static void print_log(void *user_data, portmem_log_level level, const char *message) {
    if (level <= PORTMEM_LOG_INFO)
        tell("%s%s", level == PORTMEM_LOG_WARNING ? "warning: " : "", message);
}

exit_status read_plan_options(const options *given, portmem_plan_options *plan_options) {
    *plan_options = PORTMEM_PLAN_OPTIONS(.tile = given->text[OPTION_TILE]);
    int32_t math = PORTMEM_MATH_EXACT;
    TRY(option_choice(given, OPTION_ENGINE, &plan_options->engine));
    TRY(option_choice(given, OPTION_MATH, &math));
    plan_options->math = (uint32_t)math;
    if (given->text[OPTION_WORKSPACE])
        plan_options->workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    return option_size(given, OPTION_WORKSPACE, &plan_options->workspace_limit_bytes);
}

exit_status read_context_options(const options *given, portmem_context_options *context_options) {
    *context_options = PORTMEM_CONTEXT_OPTIONS(.log = print_log);
    TRY(option_size(given, OPTION_BUDGET, &context_options->budget_bytes));
    if (given->text[OPTION_BUDGET] && context_options->budget_bytes == 0)
        return BAD_INPUT("--budget is 0; leave it out for the default budget");
    /* Set here too, so that the option also wins over a bad $PORTMEM_WORKSPACE. */
    if (given->text[OPTION_WORKSPACE])
        context_options->workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    return option_size(given, OPTION_WORKSPACE, &context_options->workspace_limit_bytes);
}

exit_status job_open(const options *given, job *j) {
    *j = (job){.seconds = INFINITY};
    portmem_context_options context_options;
    TRY(read_plan_options(given, &j->plan_options));
    TRY(read_context_options(given, &context_options));
    context_options.device = given->text[OPTION_DEVICE];
    TRY_LIBRARY(portmem_context_create(&context_options, &j->context));
    j->queue = portmem_context_queue(j->context);
    return EXIT_OK;
}

void job_close(job *j) {
    job_release(j);
    portmem_context_destroy(j->context);
    *j = (job){0};
}

static exit_status time_runs(job *j, int runs, progress *line) {
    double started = seconds_now();
    for (int i = 0; i < runs; i++)
        TRY_LIBRARY(j->stream ? j->operation->stream(j, line) : j->operation->enqueue(j, line));
    TRY_LIBRARY(portmem_queue_finish(j->queue));
    j->seconds = fmin(j->seconds, (seconds_now() - started) / runs);
    return EXIT_OK;
}

static exit_status run_with_progress(job *j, const char *label) {
    progress line = progress_start(label);
    exit_status status = time_runs(j, 1, line.is_on_terminal ? &line : NULL);
    progress_end(&line);
    return status;
}

exit_status job_run(job *j) {
    return run_with_progress(j, "running");
}

exit_status job_time(job *j) {
    return time_runs(j, (int)fmax(1, fmin(MOST_BATCH_RUNS, BATCH_SECONDS / j->seconds)), NULL);
}

exit_status job_bench(job *j, int64_t repeat) {
    TRY(run_with_progress(j, "warming up"));
    if (repeat == 0)
        repeat = (int64_t)fmax(1, fmin(BENCH_MOST_RUNS, BENCH_SECONDS / j->seconds));
    j->seconds = INFINITY;
    /* Timed runs report between them only: a report from inside would make the device wait. */
    progress line = progress_start("timing");
    exit_status status = EXIT_OK;
    for (int64_t done = 0; done < repeat && status == EXIT_OK; done++) {
        progress_show(&line, (double)done / (double)repeat);
        status = time_runs(j, 1, NULL);
    }
    progress_end(&line);
    return status;
}

void job_report_emulation(const portmem_device_info *device, json_t *result) {
    bool is_emulated = strstr(device->name, "(emulated)") || strstr(device->name, "Oclgrind");
    put_flag(result, "emulated", is_emulated);
    if (is_emulated)
        say("           these times are an emulator's, and say nothing of a real device\n");
}

exit_status job_report(const job *j, json_t *result) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    portmem_plan_info plan = PORTMEM_PLAN_INFO();
    portmem_pool_stats pool = PORTMEM_POOL_STATS();
    portmem_stream_info stream = PORTMEM_STREAM_INFO();
    TRY_LIBRARY(portmem_context_get_device(j->context, &device));
    TRY_LIBRARY(portmem_plan_get_info(
        j->stream ? portmem_stream_plan_get_chunk(j->stream) : j->plan, &plan));
    TRY_LIBRARY(portmem_pool_get_stats(j->context, &pool));
    if (j->stream)
        TRY_LIBRARY(portmem_stream_plan_get_info(j->stream, &stream));
    problem_summary summary = j->operation->summarize(j->problem);
    uint64_t tensor_bytes = summary_tensor_bytes(&summary);
    double gflops = 2 * (j->stream ? stream.multiply_adds : plan.multiply_adds) / j->seconds * 1e-9;

    put_text(result, "device", device.id);
    put_text(result, "device_name", device.name);
    put_text(result, "engine", portmem_engine_name(plan.engine));
    put_text(result, "tile", plan.tile);
    put_real(result, "seconds", j->seconds);
    put_real(result, "gflops", gflops);
    put_count(result, "tensor_bytes", tensor_bytes);
    put_count(result, "workspace_bytes", plan.workspace_bytes);
    put_count(result, "peak_reserved_bytes", pool.peak_reserved_bytes);

    say("device     %s, %s\n", device.id, device.name);
    say("engine     %s, tile %s\n", portmem_engine_name(plan.engine), plan.tile);
    say("time       %s, %.1f GFLOP/s\n", SECONDS_TEXT(j->seconds), gflops);
    job_report_emulation(&device, result);
    say("memory     tensors %s, workspace %s, peak reserved %s\n", SIZE_TEXT(tensor_bytes),
        SIZE_TEXT(plan.workspace_bytes), SIZE_TEXT(pool.peak_reserved_bytes));
    if (plan.has_outside_memory)
        say("           the library's code takes more, outside the pool\n");
    if (summary.has_column_buffer) {
        put_count(result, "column_buffer_bytes", summary.column_buffer_bytes);
        say("           a column buffer would have taken %s\n",
            SIZE_TEXT(summary.column_buffer_bytes));
    }
    put_flag(result, "streamed", j->stream);
    if (j->stream) {
        stream_to_json(&stream, result);
        say("streamed   %s\n           %s\n", STREAM_CHUNKS_TEXT(&stream),
            STREAM_TRAFFIC_TEXT(&stream));
    }
    return EXIT_OK;
}
