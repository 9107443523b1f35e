#include "planner/cpu/pointwise.h"

#include "kernels/cpu/pointwise_parameters.h"
#include "planner/cpu/conv_weights.h"
#include "planner/cpu/limits.h"

#include <math.h>
#include <stdio.h>

#define MAX_ACC_K 1024 /* the K that a register sums */
#define MAX_BLOCK_CHANNELS 6
#define MAX_BLOCK_VECTORS 4
#define TASKS_PER_CORE 8
/* In the cycles of a core with two multipliers. */
#define VECTOR_COST 4.0 /* of reading or writing one in a tensor */
#define MOST_TASK_COST 1e6
#define REPORT_COST 1e9 /* of the work between two reports of progress */

/* 0 unless each output reads the input at its own place, and both are packed along all axes. */
static int64_t count_positions(const conv_geometry *g) {
    int64_t positions = 1;
    for (int a = AXIS_W; a >= AXIS_D; a--) {
        const conv_axis *axis = &g->axes[a];
        bool is_packed = axis->input_stride == positions && axis->output_stride == positions;
        if (axis->padding != 0 || axis->input != axis->output ||
            (axis->input > 1 && (axis->stride != 1 || !is_packed)))
            return 0;
        positions *= axis->input;
    }
    return positions;
}

void pm_cpu_plan_pointwise(const pm_conv_problem *problem, const pm_request *request,
                           pm_candidates *candidates) {
    const conv_geometry *g = &problem->geometry;
    const portmem_device_info *device = request->device;
    int64_t positions = count_positions(g), lanes = pm_cpu_type_lanes(device, problem->type);
    /* Every block of positions sweeps all weights, so they must stay near the core. */
    int64_t most_weights = pm_cpu_usable_local_bytes(device) / pm_dtype_bytes(problem->type);
    if (g->filter_stride != 1 || g->groups != 1 || g->batch == 0 || positions < lanes ||
        g->in_channels > MAX_ACC_K || (int64_t)g->in_channels * g->out_channels > most_weights)
        return;
    pm_cpu_weights weights = pm_cpu_lay_out_weights(problem, false, device);
    if (problem->has_prepared_weights && weights.lanes > 1)
        return;
    int64_t sweeps = pm_ceil_div(g->out_channels, MAX_BLOCK_CHANNELS);
    int64_t channels = pm_ceil_div(g->out_channels, sweeps);
    int64_t registers = pm_cpu_registers(pm_cpu_lanes(device->vector_width));
    int64_t vectors = pm_min(MAX_BLOCK_VECTORS, (registers - 1) / (channels + 1));
    int64_t blocks = pm_ceil_div(positions, vectors * lanes);
    int64_t cores = pm_max(1, device->multiprocessors);
    double products = (double)(sweeps * channels * vectors * g->in_channels);
    double block_cost =
        products / 2 + (double)(vectors * (g->in_channels + g->out_channels)) * VECTOR_COST;
    int64_t share = pm_ceil_div(blocks, pm_ceil_div(cores * TASKS_PER_CORE, g->batch));
    int64_t task_blocks = pm_max(1, pm_min(share, (int64_t)(MOST_TASK_COST / block_cost)));
    cpu_pointwise_parameters p = {.epilogue = g->epilogue,
                                  .positions = positions,
                                  .task_positions = task_blocks * vectors * lanes,
                                  .sample_tasks = pm_ceil_div(blocks, task_blocks),
                                  .input_batch_stride = g->input_batch_stride,
                                  .input_channel_stride = g->input_channel_stride,
                                  .output_batch_stride = g->output_batch_stride,
                                  .output_channel_stride = g->output_channel_stride,
                                  .in_channels = g->in_channels,
                                  .out_channels = g->out_channels};
    int64_t tasks = g->batch * p.sample_tasks;
    pm_schedule schedule = {
        .engine = PORTMEM_ENGINE_CPU,
        .step_count = 1,
        .multiply_adds = (double)(g->batch * positions) * g->in_channels * g->out_channels,
        .issued_multiply_adds = (double)(g->batch * blocks) * products * (double)lanes,
        .occupancy = -1,
        .cost = (double)pm_ceil_div(tasks, cores) * (double)task_blocks * block_cost,
    };
    snprintf(schedule.tile, sizeof schedule.tile, "pointwise-%dx%d", (int)(vectors * lanes),
             (int)channels);
    if (problem->has_prepared_weights)
        pm_conv_add_packing(&schedule, &weights.packing, weights.bytes, true);
    pm_step *step = &schedule.steps[0];
    pm_step_init(step, &pm_cpu_pointwise, &p, 1, tasks);
    pm_step_define(step, "LANES", lanes);
    pm_step_define(step, "BLOCK_CHANNELS", channels);
    pm_step_define(step, "BLOCK_VECTORS", vectors);
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    step->blocks_per_report = cores * (int64_t)(REPORT_COST / MOST_TASK_COST);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = PM_SLOT_CONV_WEIGHT;
    pm_step_set_output(step, 2, PM_SLOT_OUTPUT, problem->type, problem->type);
    pm_candidates_add(candidates, &schedule);
}
