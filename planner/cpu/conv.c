#include "planner/cpu/engine.h"

#include "planner/cpu/conv_tiling.h"
#include "planner/cpu/conv_weights.h"
#include "planner/cpu/limits.h"
#include "planner/cpu/pointwise.h"
#include "planner/cpu/unstaged.h"
#include "planner/problem/conv.h"

#include <math.h>
#include <stdio.h>

#define MAX_BLOCKS 2
#define MAX_WAYS (MAX_BLOCKS + 1)
#define MAX_BLOCK_VECTORS 4
#define MAX_WIDTH_VECTORS 2
#define MAX_WIDTH_STRIDE 1024
#define MAX_BLOCK_SLOTS 10 /* each has its own address, and x86 has few registers for those */
#define REPORT_COST 1e9    /* of the work between two reports of progress */

/* The slots of cpu_conv's operands. */
typedef struct operand_slots {
    uint32_t source, factor, result;
} operand_slots;

static void stride_vectors(conv_space *space, const pm_cpu_conv_tiling *c, int64_t channel_stride) {
    int64_t group_stride = channel_stride * c->parameters.channels, lanes = c->block.lanes;
    space->lane_stride = c->is_across_groups ? group_stride : channel_stride;
    space->vector_stride =
        c->is_across_groups ? channel_stride : pm_saturating_mul(channel_stride, lanes);
    space->group_stride =
        c->is_across_groups ? pm_saturating_mul(group_stride, lanes) : group_stride;
}

/* From a convolution's geometry: its input is the source. */
static pm_cpu_conv_tiling describe(const conv_geometry *g, bool is_conv, portmem_dtype type,
                                   const portmem_device_info *device) {
    int32_t lanes = pm_cpu_type_lanes(device, type);
    pm_cpu_conv_tiling c = {
        .block = {.lanes = lanes,
                  .type = type,
                  .along_channels = true,
                  .fold_taps = 1,
                  .fold_phases = 1},
        .is_across_groups = pm_cpu_runs_across_groups(g, lanes),
        .parameters = {.source_sample_stride = g->input_batch_stride,
                       .source_channel_stride = g->input_channel_stride,
                       .source_group_stride = g->input_channel_stride * g->in_channels,
                       .groups = g->groups,
                       .channels = g->out_channels,
                       .is_conv = is_conv,
                       .epilogue = g->epilogue},
    };
    cpu_conv_parameters *p = &c.parameters;
    conv_space *positions = is_conv ? &p->kept : &p->summed;
    conv_space *taps = is_conv ? &p->summed : &p->kept;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &g->axes[a];
        positions->axes[a] = (space_axis){.size = axis->output, .stride = axis->output_stride};
        taps->axes[a] = (space_axis){.size = axis->taps, .stride = axis->weight_stride};
        positions->steps[a] = axis->stride;
        taps->steps[a] = axis->dilation;
        p->source[a] = (source_axis){axis->input_stride, axis->input, .padding = axis->padding};
    }
    positions->axes[AXIS_OUTER] = (space_axis){.size = g->batch, .stride = g->output_batch_stride};
    taps->axes[AXIS_OUTER] = (space_axis){.size = g->in_channels, .stride = g->filter_stride};
    stride_vectors(positions, &c, g->output_channel_stride);
    stride_vectors(taps, &c, g->filter_stride * g->in_channels);
    p->has_bundles = !c.is_across_groups && g->input_channel_stride == 1 && g->in_channels > 1;
    return c;
}

/* Has the lanes run along the width, in a convolution whose channels and groups leave most of them
 * idle. False for any other convolution. */
static bool turn_along_width(pm_cpu_conv_tiling *c) {
    cpu_conv_parameters *p = &c->parameters;
    conv_space *positions = p->is_conv ? &p->kept : &p->summed;
    conv_space *taps = p->is_conv ? &p->summed : &p->kept;
    space_axis *width = &positions->axes[AXIS_W];
    int32_t lanes = c->block.lanes;
    if (2 * p->channels > lanes || width->size < lanes ||
        positions->steps[AXIS_W] > MAX_WIDTH_STRIDE)
        return false;
    conv_space *spaces[] = {positions, taps};
    for (size_t i = 0; i < PM_COUNT(spaces); i++) {
        conv_space *space = spaces[i];
        space->group_stride = c->is_across_groups ? space->lane_stride : space->group_stride;
        space->vector_stride = c->is_across_groups ? space->vector_stride : space->lane_stride;
    }
    taps->lane_stride = 0;
    positions->lane_stride = width->stride;
    positions->width = (i32)width->size;
    positions->steps[AXIS_W] *= lanes;
    width->size = pm_ceil_div(width->size, lanes);
    width->stride *= lanes;
    p->has_bundles = false;
    c->is_across_groups = false;
    c->is_along_width = true;
    return true;
}

static void set_vectors(pm_cpu_block *block, int32_t vectors) {
    int32_t registers = pm_cpu_registers(pm_cpu_width(block));
    block->channels = vectors;
    block->slots = (int32_t)pm_min(MAX_BLOCK_SLOTS, (registers - vectors - 1) / vectors);
}

/* The counts of vectors in a block, best first, by the share of the arithmetic that is useful, less
 * a little for each load. Gives how many are worth a search. */
static int rank_blocks(const pm_cpu_conv_tiling *c, int32_t counts[MAX_BLOCKS]) {
    double merits[MAX_BLOCKS] = {0};
    int64_t vectors = pm_cpu_conv_vectors(c);
    pm_cpu_block block = c->block;
    int32_t most =
        c->is_across_groups
            ? 1
            : (int32_t)pm_min(vectors, c->is_along_width ? MAX_WIDTH_VECTORS : MAX_BLOCK_VECTORS);
    for (int32_t count = 1; count <= most; count++) {
        set_vectors(&block, count);
        double merit = (double)vectors / (double)pm_round_up(vectors, count) /
                       (1 + 0.3 / count + 0.3 / block.slots);
        int rank = merit > merits[0] ? 0 : 1;
        if (rank == 0) {
            merits[1] = merits[0];
            counts[1] = counts[0];
        }
        if (merit > merits[rank]) {
            merits[rank] = merit;
            counts[rank] = count;
        }
    }
    return !c->is_along_width && merits[1] > 0.95 * merits[0] ? 2 : 1;
}

static void add_pass(pm_schedule *schedule, const pm_cpu_conv_tiling *c, i32 pass,
                     const operand_slots *slots, int64_t cores) {
    cpu_conv_parameters parameters = c->parameters;
    parameters.pass = pass;
    pm_step *step = &schedule->steps[schedule->step_count++];
    pm_step_init(step, &pm_cpu_conv, &parameters, 1,
                 c->tasks * (pass == PASS_SPLIT ? parameters.splits : 1));
    if (parameters.kept.axes[AXIS_OUTER].size == 0)
        step->blocks = 0;
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    pm_step_define(step, "LANES", c->block.lanes);
    pm_step_define(step, "ACROSS_GROUPS", c->is_across_groups);
    pm_step_define(step, "ALONG_WIDTH", c->is_along_width);
    pm_step_define(step, "BLOCK_SLOTS", c->block.slots);
    pm_step_define(step, "BLOCK_CHANNELS", c->block.channels);
    step->shared_bytes = (uint32_t)c->local_bytes;
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)step->blocks / fmax(1, c->cost / REPORT_COST)), cores);

    step->operands[0].slot = slots->source;
    step->operands[1].slot = slots->factor;
    pm_step_set_output(step, 2, slots->result, c->block.type, c->block.type);
    step->operands[6].slot = PM_SLOT_WORKSPACE;
}

/* Rows that are skipped at the padding are left out, as if blocks never straddled its edge. */
static double issued_multiply_adds(const pm_cpu_conv_tiling *c, const conv_geometry *transposed) {
    const cpu_conv_parameters *p = &c->parameters;
    const conv_axis *width = &transposed->axes[AXIS_W];
    int64_t positions =
        c->is_along_width ? pm_ceil_div(width->input, c->block.lanes) : width->input;
    return (double)pm_cpu_conv_groups(c) * p->panels * pm_cpu_panel_channels(&c->block) *
           p->tile_rows / (double)pm_cpu_conv_points(&p->kept) * (double)transposed->batch *
           transposed->out_channels * pm_conv_transpose_axis_pairs(&transposed->axes[AXIS_D]) *
           pm_conv_transpose_axis_pairs(&transposed->axes[AXIS_H]) * (double)positions *
           width->taps;
}

static pm_schedule write_schedule(const pm_cpu_conv_tiling *c, const conv_geometry *transposed,
                                  const operand_slots *slots, const portmem_device_info *device) {
    bool is_split = c->parameters.splits > 1;
    pm_schedule schedule = {
        .engine = PORTMEM_ENGINE_CPU,
        .workspace_bytes = (uint64_t)c->workspace_bytes,
        .multiply_adds = pm_conv_transpose_multiply_adds(transposed),
        .issued_multiply_adds = issued_multiply_adds(c, transposed),
        .occupancy = -1,
        .cost = c->cost,
    };
    snprintf(schedule.tile, sizeof schedule.tile, "%s-%dx%d",
             c->is_along_width     ? "width"
             : c->is_across_groups ? "groups"
                                   : "channels",
             c->block.slots, pm_cpu_panel_channels(&c->block));
    int64_t cores = pm_max(1, device->multiprocessors);
    add_pass(&schedule, c, is_split ? PASS_SPLIT : PASS_WHOLE, slots, cores);
    if (is_split)
        add_pass(&schedule, c, PASS_FINISH, slots, cores);
    return schedule;
}

/* Has the kernel read weights that are packed so. */
static void read_packed(pm_cpu_conv_tiling *c, const pm_cpu_weights *weights) {
    conv_space *filter = &c->parameters.summed;
    for (int a = 0; a < AXES; a++)
        filter->axes[a].stride = pm_saturating_mul(filter->axes[a].stride, weights->tap_stride);
    filter->axes[AXIS_OUTER].stride = weights->lanes;
    filter->lane_stride = weights->lanes > 1 ? 1 : weights->vector_stride;
    filter->vector_stride = weights->vector_stride;
    filter->group_stride = weights->group_stride;
}

/* Gives how many ways to run it fit the device. */
static int find_ways(pm_cpu_conv_tiling c, bool may_turn, const pm_request *request,
                     pm_cpu_conv_tiling ways[MAX_WAYS]) {
    int count = 0;
    do {
        int32_t vectors[MAX_BLOCKS] = {1, 1};
        for (int i = 0, blocks = rank_blocks(&c, vectors); i < blocks; i++) {
            ways[count] = c;
            set_vectors(&ways[count].block, vectors[i]);
            count += pm_cpu_conv_find_tiling(&ways[count], request->device,
                                             request->workspace_limit_bytes);
        }
    } while (may_turn && !c.is_along_width && turn_along_width(&c));
    return count;
}

void pm_cpu_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                      pm_candidates *candidates) {
    static const operand_slots slots = {PM_SLOT_CONV_INPUT, PM_SLOT_CONV_WEIGHT, PM_SLOT_OUTPUT};
    conv_geometry geometry = pm_conv_simplify(&problem->geometry);
    conv_geometry transposed = pm_conv_adjoint(&geometry);
    pm_cpu_conv_tiling c = describe(&geometry, true, problem->type, request->device);
    int64_t first_weight_bytes = geometry.weight_first * pm_dtype_bytes(problem->type);
    pm_cpu_weights weights = {0};
    if (problem->has_prepared_weights) {
        weights = pm_cpu_lay_out_weights(problem, false, request->device);
        read_packed(&c, &weights);
        first_weight_bytes = pm_saturating_mul(first_weight_bytes, weights.tap_stride);
    }
    /* No other kernel reads bf16 weights that were prepared in pairs. */
    if (pm_cpu_plan_unstaged(problem, request, candidates) && problem->has_prepared_weights &&
        problem->type == PORTMEM_DTYPE_BF16)
        return;
    pm_cpu_plan_pointwise(problem, request, candidates);
    /* Weights that were prepared across groups have no one stride between groups. */
    bool may_turn = !(problem->has_prepared_weights && c.is_across_groups);
    pm_cpu_conv_tiling ways[MAX_WAYS];
    for (int i = 0, count = find_ways(c, may_turn, request, ways); i < count; i++) {
        pm_schedule schedule = write_schedule(&ways[i], &transposed, &slots, request->device);
        schedule.steps[0].operands[1].offset_bytes = (uint64_t)first_weight_bytes;
        if (problem->has_prepared_weights)
            pm_conv_add_packing(&schedule, &weights.packing, weights.bytes, true);
        pm_candidates_add(candidates, &schedule);
    }
}

void pm_cpu_plan_wgrad(const pm_conv_problem *problem, const pm_request *request,
                       pm_candidates *candidates) {

    static const operand_slots slots = {PM_SLOT_WGRAD_OUTPUT, PM_SLOT_WGRAD_INPUT,
                                        PM_SLOT_WGRAD_WEIGHT};
    conv_geometry geometry = pm_conv_adjoint(&problem->geometry);
    pm_cpu_conv_tiling c = describe(&geometry, false, problem->type, request->device);
    pm_cpu_conv_tiling ways[MAX_WAYS];
    for (int i = 0, count = find_ways(c, true, request, ways); i < count; i++) {
        pm_schedule schedule =
            write_schedule(&ways[i], &problem->geometry, &slots, request->device);

        pm_candidates_add(candidates, &schedule);
    }
}
