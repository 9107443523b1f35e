/* One operation on a device: what `run` and `bench` do alike for every operator. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "tools/options.h"
#include "tools/progress.h"

#include <jansson.h>
#include <portmem/portmem.h>

#define JOB_OPTIONS                                                                                \
    OPTION_DTYPE, OPTION_DEVICE, OPTION_WORKSPACE, OPTION_BUDGET, OPTION_ENGINE, OPTION_TILE,      \
        OPTION_MATH

#define MAX_JOB_BUFFERS 8

typedef struct job {
    portmem_context *context;
    portmem_queue *queue;
    portmem_plan_options plan_options;
    portmem_plan *plan; /* the command makes it */
    portmem_buffer buffers[MAX_JOB_BUFFERS];
    int buffer_count;
    uint64_t tensor_bytes;
    double seconds; /* of the best run */
} job;

/* Enqueues the operation once. If `line` is not NULL, it reports there. */
typedef portmem_status job_enqueue(const job *j, const void *operands, progress *line);

/* --engine, --tile, --math and --workspace. */
exit_status read_plan_options(const options *given, portmem_plan_options *plan_options);

/* --budget, with the library's notes and warnings on standard error. The device is left unset. */
exit_status read_context_options(const options *given, portmem_context_options *context_options);

/* Opens the device. Whatever it returns, the job must be closed. A zeroed job may be, too. */
exit_status job_open(const options *given, job *j);
void job_close(job *j);

/* A buffer that lasts as long as the job. */
exit_status job_allocate(job *j, uint64_t bytes, const char *tag, portmem_operand *operand);

/* Sets `plan` through the operator's call, within what the buffers have left of the budget. */
exit_status job_plan(job *j, portmem_status (*plan)(job *j, const void *desc), const void *desc);

/* These set `seconds`: from one run, or from a warm-up and `repeat` runs (0: as time allows). */
exit_status job_run(job *j, job_enqueue *enqueue, const void *operands);
exit_status job_bench(job *j, job_enqueue *enqueue, const void *operands, int64_t repeat);

/* One more run, with no progress shown; it lowers `seconds` if it is faster. */
exit_status job_time(job *j, job_enqueue *enqueue, const void *operands);

/* Marks the times just printed, if the device is the test driver's or Oclgrind's. */
void job_report_emulation(const portmem_device_info *device, json_t *result);

/* The device, the engine, the time and the memory. */
exit_status job_report(const job *j, json_t *result);

#endif
