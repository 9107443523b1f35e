/* One operation on a device: what `run` and `bench` do alike for every operator. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "tools/options.h"
#include "tools/output_file.h"
#include "tools/progress.h"

#include <jansson.h>
#include <portmem/portmem.h>

#define JOB_OPTIONS                                                                                \
    OPTION_DTYPE, OPTION_DEVICE, OPTION_WORKSPACE, OPTION_BUDGET, OPTION_ENGINE, OPTION_TILE,      \
        OPTION_MATH

#define MAX_TENSORS 4

/* Without --repeat. */
#define BENCH_SECONDS 2
#define BENCH_MOST_RUNS 200

/* On the device, or on the host if the job streams. Either way it is packed. */
typedef struct job_tensor {
    const char *name;
    uint64_t bytes;
    portmem_operand operand;
    char *host;
    output_file scratch; /* behind `host`, unless that is a caller's array */
} job_tensor;

typedef struct job {
    const struct operation *operation; /* these two are set by job_place() */
    const union problem *problem;
    portmem_context *context;
    portmem_queue *queue;
    portmem_plan_options plan_options;
    portmem_plan *plan;              /* if the tensors are on the device */
    portmem_stream_plan *stream;     /* if they are not */
    portmem_buffer prepared_weights; /* if the plan takes those */
    portmem_dtype type;
    job_tensor tensors[MAX_TENSORS]; /* the output last */
    int tensor_count;
    double seconds; /* of the best run */
} job;

/* --engine, --tile, --math and --workspace. */
exit_status read_plan_options(const options *given, portmem_plan_options *plan_options);

/* --budget, with the library's notes and warnings on standard error. The device is left unset. */
exit_status read_context_options(const options *given, portmem_context_options *context_options);

/* Opens the device. Whatever it returns, the job must be closed. A zeroed job may be, too. */
exit_status job_open(const options *given, job *j);
void job_close(job *j);

/* These set `seconds`: from one run, or from a warm-up and `repeat` runs (0: as time allows). */
exit_status job_run(job *j);
exit_status job_bench(job *j, int64_t repeat);

/* One more run, or a batch if `seconds` is short, with no progress shown. It lowers `seconds` if a
 * run is faster. */
exit_status job_time(job *j);

/* Marks the times just printed, if the device is the test driver's or Oclgrind's. */
void job_report_emulation(const portmem_device_info *device, json_t *result);

/* The device, the engine, the time and the memory. */
exit_status job_report(const job *j, json_t *result);

#endif
