#include "planner/cpu/unstaged.h"

#include "planner/cpu/conv_weights.h"
#include "planner/cpu/limits.h"
#include "planner/cpu/unstaged_tiling.h"

#include <math.h>
#include <stdio.h>

#define STEP_ROWS 8 /* of K, as in kernels/cpu/pairs.h */
#define MAX_BLOCK_VECTORS 4
#define MAX_BLOCK_SLOTS 8 /* each has its own address, and x86 has few registers for those */
/* More channels than this that lie apart, each in its own cache line, crowd the first cache. */
#define MAX_SCATTERED_CHANNELS 7
#define PACK_COST 2.0     /* of one weight, in cycles */
#define FAR_PACK_COST 5.0 /* likewise, of weights that no cache holds */
#define CACHED_BYTES PM_MIB(4)
#define LAUNCH_COST 60000.0 /* likewise */
#define REPORT_COST 1e9     /* of the work between two reports of progress */

static bool is_in_pairs(const pm_conv_problem *problem) {
    return problem->type == PORTMEM_DTYPE_BF16;
}

/* The input channels of a whole step, or 1 if they are no neighbours or do not fill such steps. */
static int32_t count_step_channels(const pm_conv_problem *problem) {
    int32_t whole = STEP_ROWS * (is_in_pairs(problem) ? 2 : 1);
    return problem->has_channels_last_input && problem->geometry.in_channels % whole == 0 ? whole
                                                                                          : 1;
}

/* Only what prepared weights may depend on decides this. */
static bool suits(const pm_conv_problem *problem, const pm_cpu_weights *weights, int32_t lanes) {
    const conv_geometry *g = &problem->geometry;
    if (pm_cpu_runs_across_groups(g, lanes))
        return false;
    if (is_in_pairs(problem) && (weights->lanes == 1 || count_step_channels(problem) == 1))
        return false;
    if (weights->lanes == 1)
        return problem->has_channels_last_input && g->in_channels % lanes == 0;
    if (problem->direction == PM_CONV_TRANSPOSE && !problem->has_channels_last_output)
        return false;
    return problem->has_channels_last_input ||
           (problem->has_channels_last_output && g->in_channels <= MAX_SCATTERED_CHANNELS);
}

/* By the share of the arithmetic that is useful, less a little for each load. */
static pm_cpu_block choose_block(portmem_dtype type, int32_t lanes, bool along_channels,
                                 int64_t vectors) {
    pm_cpu_block block = {.lanes = lanes, .type = type, .along_channels = along_channels};
    pm_cpu_block best = block;
    double best_merit = 0;
    for (block.channels = 1; block.channels <= pm_min(vectors, MAX_BLOCK_VECTORS);
         block.channels++) {
        int32_t registers = pm_cpu_registers(pm_cpu_width(&block));
        block.slots = (int32_t)pm_min(MAX_BLOCK_SLOTS, (registers - 1) / block.channels - 1);
        double merit = (double)vectors / (double)pm_round_up(vectors, block.channels) /
                       (1 + 0.3 / block.channels + 0.4 / block.slots);
        if (merit > best_merit) {
            best_merit = merit;
            best = block;
        }
    }
    return best;
}

static unstaged_axis describe_axis(const conv_axis *axis, bool is_conv, int64_t tap_stride) {
    int64_t spacing = is_conv ? 1 : axis->stride, common = pm_gcd(spacing, axis->dilation);
    int64_t reach = (int64_t)(axis->taps - 1) * axis->dilation;
    return (unstaged_axis){
        .input_stride = axis->input_stride,
        .output_stride = axis->output_stride,
        .weight_stride = pm_saturating_mul(axis->weight_stride, tap_stride) * (is_conv ? 1 : -1),
        .padding = is_conv ? axis->padding : reach - axis->padding,
        .input = axis->input,
        .output = axis->output,
        .taps = axis->taps,
        .step = is_conv ? axis->stride : 1,
        .spacing = (i32)spacing,
        .dilation = axis->dilation,
        .common = (i32)common,
        .inverse = (i32)pm_modular_inverse(axis->dilation / common, spacing / common),
    };
}

static pm_unstaged_tiling describe(const pm_conv_problem *problem, const pm_cpu_weights *weights,
                                   int32_t lanes) {
    const conv_geometry *g = &problem->geometry;
    bool is_conv = problem->direction == PM_CONV, along_channels = weights->lanes > 1;
    pm_unstaged_tiling t = {
        .block = choose_block(problem->type, lanes, along_channels,
                              pm_ceil_div(g->out_channels, weights->lanes)),
        .step_channels = along_channels ? count_step_channels(problem) : lanes,
        .groups = g->groups,
        .parameters = {.epilogue = g->epilogue,
                       .batch = g->batch,
                       .input_batch_stride = g->input_batch_stride,
                       .input_channel_stride = g->input_channel_stride,
                       .output_batch_stride = g->output_batch_stride,
                       .output_channel_stride = g->output_channel_stride,
                       .weight_group_stride = weights->group_stride,
                       .weight_vector_stride = weights->vector_stride,
                       .in_channels = g->in_channels,
                       .out_channels = g->out_channels},
    };
    conv_geometry transposed = is_conv ? pm_conv_adjoint(g) : *g;
    for (int a = 0; a < AXES; a++) {
        t.parameters.axes[a] = describe_axis(&g->axes[a], is_conv, weights->tap_stride);
        t.pairs[a] = pm_conv_transpose_axis_pairs(&transposed.axes[a]);
    }
    int64_t first_tap = g->weight_first + (is_conv ? 0 : g->filter_stride - 1);
    t.parameters.weight_first = pm_saturating_mul(first_tap, weights->tap_stride);
    return t;
}

static void write_step(pm_step *step, const pm_unstaged_tiling *t, uint32_t weight_slot,
                       int64_t cores) {
    pm_step_init(step, &pm_cpu_unstaged, &t->parameters, 1, t->tasks);
    pm_step_define(step, "LANES", t->block.lanes);
    pm_step_define(step, "BLOCK_SLOTS", t->block.slots);
    pm_step_define(step, "BLOCK_CHANNELS", t->block.channels);
    pm_step_define(step, "STEP_CHANNELS", t->step_channels);
    pm_step_define(step, "ALONG_K", !t->block.along_channels);
    pm_step_define(step, "USES_DOT", t->uses_dot);
    step->shared_bytes = (uint32_t)t->local_bytes;
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)t->tasks / fmax(1, t->cost / REPORT_COST)), cores);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = weight_slot;
    pm_step_set_output(step, 2, PM_SLOT_OUTPUT, t->block.type, t->block.type);
}

static bool add_candidate(const pm_conv_problem *problem, const pm_cpu_weights *weights,
                          bool uses_dot, const portmem_device_info *device,
                          pm_candidates *candidates) {
    const conv_geometry *g = &problem->geometry;
    bool is_prepared = problem->has_prepared_weights;
    int32_t lanes = pm_cpu_type_lanes(device, problem->type);
    pm_unstaged_tiling t = describe(problem, weights, lanes);
    t.uses_dot = uses_dot;
    if (!pm_unstaged_find_tiling(&t, device))
        return false;
    int64_t cores = pm_max(1, device->multiprocessors);
    pm_schedule schedule = {
        .engine = PORTMEM_ENGINE_CPU,
        .multiply_adds = (double)g->batch * g->groups * g->in_channels * g->out_channels *
                         t.pairs[AXIS_D] * t.pairs[AXIS_H] * t.pairs[AXIS_W],
        .issued_multiply_adds = t.issued_multiply_adds,
        .occupancy = -1,
        .cost = t.cost,
    };
    snprintf(schedule.tile, sizeof schedule.tile, "%s-%dx%d%s",
             t.block.along_channels ? "unstaged" : "dots", t.block.slots,
             pm_cpu_panel_channels(&t.block), uses_dot ? "-bf16dot" : "");
    pm_conv_add_packing(&schedule, &weights->packing, weights->bytes, is_prepared);
    double pack_cost = weights->bytes > CACHED_BYTES ? FAR_PACK_COST : PACK_COST;
    if (!is_prepared)
        schedule.cost += LAUNCH_COST + (double)weights->bytes / pm_dtype_bytes(problem->type) *
                                           pack_cost / (double)cores;
    /* The rivals of a `conv_transpose` give 16 lanes one multiplier, not two:
     * conv_transpose_cost.c. */
    if (problem->direction == PM_CONV_TRANSPOSE && pm_cpu_width(&t.block) == 16)
        schedule.cost +=
            t.issued_multiply_adds * pm_unstaged_arithmetic_share(&t) / lanes / 2 / (double)cores;
    schedule.main_step = schedule.step_count++;
    write_step(&schedule.steps[schedule.main_step], &t,
               is_prepared ? PM_SLOT_CONV_WEIGHT : PM_SLOT_WORKSPACE, cores);
    pm_candidates_add(candidates, &schedule);
    return true;
}

bool pm_cpu_plan_unstaged(const pm_conv_problem *problem, const pm_request *request,
                          pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    bool has_dot = pm_cpu_has_dot(device, problem->type);
    /* To widen in the microkernel costs more than to stage the input. */
    if (pm_dtype_is_half(problem->type) && !has_dot)
        return false;
    pm_cpu_weights weights = pm_cpu_lay_out_weights(problem, is_in_pairs(problem), device);
    if (!suits(problem, &weights, pm_cpu_type_lanes(device, problem->type)) ||
        (!problem->has_prepared_weights &&
         (problem->geometry.batch == 0 || weights.bytes > request->workspace_limit_bytes)))
        return false;
    /* One that widens reads the same prepared weights, where a driver refuses the instruction. */
    if (has_dot)
        add_candidate(problem, &weights, true, device, candidates);
    return add_candidate(problem, &weights, false, device, candidates);
}
