/* Chooses the methods and the microkernels that a transposed convolution is tiled for. */
#include "planner/cpu/engine.h"

#include "base/arithmetic.h"
#include "planner/cpu/conv_transpose_schedule.h"
#include "planner/cpu/conv_weights.h"
#include "planner/cpu/depthwise.h"
#include "planner/cpu/limits.h"
#include "planner/cpu/unstaged.h"

#include <math.h>

#define MAX_BLOCKS 4
#define MAX_BLOCK_CHANNELS 8
#define TYPICAL_POSITIONS 24 /* along each axis, where the real extents must not matter */

static void fit_block(pm_cpu_block *block, const conv_axis *width) {
    block->fold_taps = block->is_folded ? width->taps : 1;
    block->fold_phases = block->is_folded ? width->stride : 1;
    block->slots = pm_cpu_fit_slots(block);
}

/* What the panels of one column share out. */
static int64_t count_n(const conv_geometry *geometry, bool spans_phases) {
    return spans_phases ? geometry->axes[AXIS_W].stride : geometry->out_channels;
}

/* How much of the arithmetic is useful, less a little for each load. */
static double block_merit(const pm_cpu_block *block, int64_t n) {
    double filled = (double)n / (double)pm_round_up(n, pm_cpu_panel_channels(block));
    double columns = block->channels * block->fold_phases;
    double slot_load = block->along_channels ? 1 : 2, weight_load = 3 - slot_load;
    return filled / (1 + 0.2 * (slot_load / columns + weight_load / block->slots));
}

/* The block of this kind that suits the convolution's channels best. */
static pm_cpu_block best_block(const conv_geometry *geometry, pm_cpu_block kind) {
    int64_t n = count_n(geometry, kind.spans_phases);
    pm_cpu_block best = {0};
    for (kind.channels = 1; kind.channels <= MAX_BLOCK_CHANNELS; kind.channels++) {
        fit_block(&kind, &geometry->axes[AXIS_W]);
        if (kind.slots > 0 && (best.slots == 0 || block_merit(&kind, n) > block_merit(&best, n)))
            best = kind;
    }
    return best;
}

/* A block for each direction of the vectors. Where folding the phases would crowd the registers,
 * there is also one that leaves them apart. */
static int list_blocks(const conv_geometry *geometry, portmem_dtype type, bool spans_phases,
                       const portmem_device_info *device, pm_cpu_block *blocks) {
    int32_t floats = pm_cpu_lanes(device->vector_width);
    int32_t lanes = pm_cpu_type_lanes(device, type);
    const conv_axis *width = &geometry->axes[AXIS_W];
    int count = 0, directions = count_n(geometry, spans_phases) * 2 < lanes ? 1 : 2;
    for (int along_channels = 0; along_channels < directions; along_channels++) {
        pm_cpu_block kind = {.lanes = lanes,
                             .type = type,
                             .along_channels = along_channels,
                             .is_folded = !spans_phases && pm_cpu_can_fold(width),
                             .spans_phases = spans_phases};
        blocks[count++] = best_block(geometry, kind);
        int64_t columns = (int64_t)width->stride * (along_channels ? 2 : 1);
        if (kind.is_folded && width->stride > 1 && columns * 4 >= pm_cpu_registers(floats)) {
            kind.is_folded = false;
            blocks[count++] = best_block(geometry, kind);
        }
    }
    return count;
}

/* The same convolution on a grid of middling size, with only the direction of its strides kept. */
static conv_geometry typical_geometry(const pm_conv_problem *problem) {
    conv_geometry typical = problem->geometry;
    typical.batch = 1;
    typical.output_channel_stride = problem->has_channels_last_output ? 1 : 2;
    for (int a = 0; a < AXES; a++) {
        conv_axis *axis = &typical.axes[a];
        bool is_flat = axis->taps == 1 && a != AXIS_W;
        axis->input =
            is_flat ? 1 : (i32)pm_min(TYPICAL_POSITIONS, INT32_MAX / 2 / axis->stride + 1);
        axis->output = (i32)pm_min((int64_t)axis->input * axis->stride, INT32_MAX / 2);
        axis->input_stride = 1;
        axis->output_stride = problem->has_channels_last_output ? 2 : 1;
    }
    return typical;
}

/* Prepared weights fix the panel's shape, so it is chosen without the real extents. */
static void plan_prepared(const pm_conv_problem *problem, const pm_request *request,
                          pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    conv_geometry typical = typical_geometry(problem);
    pm_cpu_block blocks[MAX_BLOCKS];
    pm_cpu_tiling tiling;
    int count = list_blocks(&typical, problem->type, false, device, blocks), best = 0;
    double best_cost = INFINITY;
    for (int i = 0; i < count; i++) {
        if (pm_cpu_find_tiling(&typical, &blocks[i], false, device, &tiling) &&
            tiling.cost < best_cost) {
            best_cost = tiling.cost;
            best = i;
        }
    }
    conv_geometry geometry = pm_conv_transpose_simplify(&problem->geometry, true);
    pm_cpu_block block = blocks[best];
    fit_block(&block, &geometry.axes[AXIS_W]);
    if (block.is_folded && (!pm_cpu_can_fold(&geometry.axes[AXIS_W]) || block.slots == 0)) {
        geometry.axes[AXIS_W] = problem->geometry.axes[AXIS_W];
        block = blocks[best];
    }
    if (pm_cpu_find_tiling(&geometry, &block, false, device, &tiling))
        pm_cpu_add_tiling(&tiling, true, device, candidates);
}

void pm_cpu_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    /* Prepared weights are in one kernel's order. */
    if (pm_cpu_plan_unstaged(problem, request, candidates) && problem->has_prepared_weights)
        return;
    bool spans_phases = pm_cpu_should_span_phases(&problem->geometry);
    if (problem->has_prepared_weights && !spans_phases) {
        plan_prepared(problem, request, candidates);
        /* Panels of one channel leave the weights in their plain order. */
        if (candidates->count > 0)
            pm_cpu_plan_depthwise(problem, &candidates->schedules[0], device, candidates);
        return;
    }
    pm_cpu_plan_depthwise(problem, NULL, device, candidates);
    conv_geometry geometry = pm_conv_transpose_simplify(&problem->geometry, false);
    pm_cpu_block blocks[MAX_BLOCKS];
    int count = list_blocks(&geometry, problem->type, spans_phases, device, blocks);
    pm_cpu_tiling tiling;
    for (int i = 0; i < count; i++) {
        if (pm_cpu_find_tiling(&geometry, &blocks[i], true, device, &tiling))
            pm_cpu_add_tiling(&tiling, false, device, candidates);
        if (!spans_phases &&
            (uint64_t)pm_cpu_packed_bytes(&blocks[i], &geometry) <=
                request->workspace_limit_bytes &&
            geometry.batch > 0 && pm_cpu_find_tiling(&geometry, &blocks[i], false, device, &tiling))
            pm_cpu_add_tiling(&tiling, false, device, candidates);
    }
    /* Neighbouring phases' weights are neighbours as they are, so preparing only copies them. */
    for (uint32_t i = 0; problem->has_prepared_weights && i < candidates->count; i++) {
        pm_cpu_weights copy = pm_cpu_copy_weights(problem, device);
        pm_conv_add_packing(&candidates->schedules[i], &copy.packing, copy.bytes, true);
    }
}
