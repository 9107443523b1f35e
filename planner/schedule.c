#include "planner/schedule.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void pm_candidates_add(pm_candidates *candidates, const pm_schedule *schedule) {
    uint32_t rank = candidates->count;
    while (rank > 0 && schedule->cost < candidates->schedules[rank - 1].cost)
        rank--;
    if (rank == PM_MAX_CANDIDATES)
        return;
    if (candidates->count < PM_MAX_CANDIDATES)
        candidates->count++;
    memmove(&candidates->schedules[rank + 1], &candidates->schedules[rank],
            (candidates->count - 1 - rank) * sizeof *schedule);
    candidates->schedules[rank] = *schedule;
}

portmem_engine pm_request_engine(const pm_request *request) {
    if (request->engine != PORTMEM_ENGINE_AUTO)
        return request->engine;
    return request->device->kind == PORTMEM_DEVICE_CPU ? PORTMEM_ENGINE_CPU : PORTMEM_ENGINE_SIMT;
}

portmem_status pm_candidates_require(const pm_candidates *candidates, portmem_engine engine,
                                     const portmem_device_info *device) {
    if (candidates->count == 0)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "no tile of the %s engine fits %s, with its %llu bytes of shared memory and "
                       "%u threads in a block",
                       portmem_engine_name(engine), device->name,
                       (unsigned long long)device->shared_bytes_per_block,
                       device->max_threads_per_block);
    return PORTMEM_OK;
}

void pm_step_init(pm_step *step, const pm_program *program, const void *parameters,
                  uint32_t threads_per_block, int64_t blocks) {
    *step = (pm_step){
        .variant = {.program = program, .threads_per_block = threads_per_block},
        .register_cap = -1,
        .blocks = blocks,
        .blocks_per_launch = blocks > 0 ? blocks : 1,
    };
    memcpy(step->parameters, parameters, program->parameter_bytes);
}

void pm_step_define(pm_step *step, const char *name, int64_t value) {
    char *defines = step->variant.defines;
    size_t used = strlen(defines);
    snprintf(defines + used, PM_MAX_DEFINES_BYTES - used, "%s-D%s=%" PRId64, used ? " " : "", name,
             value);
}
