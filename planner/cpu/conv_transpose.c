/* Chooses register blocks for a convolution, and writes their tilings as schedules. */
#include "planner/cpu/conv_transpose.h"

#include "base/arithmetic.h"
#include "planner/cpu/conv_tiling.h"
#include "planner/cpu/limits.h"

#include <math.h>
#include <stdio.h>

#define MAX_BLOCKS 4
#define MAX_BLOCK_CHANNELS 8
#define PACK_CHANNELS 16
#define PACK_COST 5.5        /* of one weight, in the unit of conv_cost.c */
#define LAUNCH_COST 60000.0  /* likewise */
#define REPORT_COST 1e9      /* of the work between two reports of progress */
#define TYPICAL_POSITIONS 24 /* along each axis, where the real extents must not matter */

static bool can_fold(const conv_axis *width) {
    return width->taps <= PM_CPU_MAX_FOLD_TAPS && width->stride <= PM_CPU_MAX_FOLD_PHASES &&
           (int64_t)(width->taps - 1) * width->dilation / width->stride <= PM_CPU_MAX_FOLD_HALO;
}

/* A long stride along the width is too much to fold, and leaves a layer with few channels nothing
 * to reuse an input for. Where an axis is free, the width becomes two: an outer one with a shorter
 * stride, and an inner one of a single input and a few phases, which folds. */
static void split_width(pm_conv_problem *problem) {
    conv_axis *axes = problem->geometry.axes, width = axes[AXIS_W];
    if (can_fold(&width) || width.dilation > 1 || problem->spatial_rank == AXES ||
        problem->geometry.out_channels >= PM_CPU_MAX_FOLD_PHASES)
        return;
    int64_t common = pm_gcd(pm_gcd(width.stride, width.taps), pm_gcd(width.padding, width.output));
    i32 phases = PM_CPU_MAX_FOLD_PHASES;
    while (common % phases != 0)
        phases--;
    if (phases == 1)
        return;
    axes[AXIS_D] = axes[AXIS_H];
    axes[AXIS_H] = width;
    axes[AXIS_H].output /= phases;
    axes[AXIS_H].taps /= phases;
    axes[AXIS_H].stride /= phases;
    axes[AXIS_H].padding /= phases;
    axes[AXIS_H].output_stride *= phases;
    axes[AXIS_H].weight_stride *= phases;
    axes[AXIS_W].input = 1;
    axes[AXIS_W].output = axes[AXIS_W].taps = axes[AXIS_W].stride = phases;
    axes[AXIS_W].padding = 0;
}

static void fit_block(pm_cpu_block *block, const conv_axis *width) {
    block->fold_taps = block->is_folded ? width->taps : 1;
    block->fold_phases = block->is_folded ? width->stride : 1;
    block->slots = pm_cpu_fit_slots(block);
}

/* How much of the arithmetic is useful, less a little for each load. */
static double block_merit(const pm_cpu_block *block, int64_t out_channels) {
    double filled =
        (double)out_channels / (double)pm_round_up(out_channels, pm_cpu_panel_channels(block));
    double columns = block->channels * block->fold_phases;
    double slot_load = block->along_channels ? 1 : 2, weight_load = 3 - slot_load;
    return filled / (1 + 0.2 * (slot_load / columns + weight_load / block->slots));
}

/* The block of this kind that suits the layer's channels best. */
static pm_cpu_block best_block(const conv_geometry *geometry, pm_cpu_block kind) {
    pm_cpu_block best = {0};
    for (kind.channels = 1; kind.channels <= MAX_BLOCK_CHANNELS; kind.channels++) {
        fit_block(&kind, &geometry->axes[AXIS_W]);
        if (kind.slots > 0 && (best.slots == 0 || block_merit(&kind, geometry->out_channels) >
                                                      block_merit(&best, geometry->out_channels)))
            best = kind;
    }
    return best;
}

/* A block for each direction of the vectors. Where folding the phases would crowd the registers,
 * there is also one that leaves them apart. */
static int list_blocks(const conv_geometry *geometry, portmem_dtype type,
                       const portmem_device_info *device, pm_cpu_block *blocks) {
    int32_t floats = pm_cpu_lanes(device->vector_width);
    int32_t lanes = floats * (int32_t)sizeof(float) / pm_dtype_sum_bytes(type);
    const conv_axis *width = &geometry->axes[AXIS_W];
    int count = 0, directions = geometry->out_channels * 2 < lanes ? 1 : 2;
    for (int along_channels = 0; along_channels < directions; along_channels++) {
        pm_cpu_block kind = {.lanes = lanes,
                             .type = type,
                             .along_channels = along_channels,
                             .is_folded = can_fold(width)};
        blocks[count++] = best_block(geometry, kind);
        int64_t columns = (int64_t)width->stride * (along_channels ? 2 : 1);
        if (kind.is_folded && width->stride > 1 && columns * 4 >= pm_cpu_registers(floats)) {
            kind.is_folded = false;
            blocks[count++] = best_block(geometry, kind);
        }
    }
    return count;
}

static int64_t packed_bytes(const pm_cpu_block *block, const conv_geometry *geometry) {
    int64_t bytes = pm_round_up(geometry->out_channels, pm_cpu_panel_channels(block)) *
                    geometry->groups * pm_cpu_real_bytes(block);
    bytes = pm_saturating_mul(bytes, geometry->in_channels);
    for (int a = 0; a < AXES; a++)
        bytes = pm_saturating_mul(bytes, geometry->axes[a].taps);
    return pm_round_up(pm_min(bytes, INT64_MAX / 2), PORTMEM_WORKSPACE_ALIGNMENT_BYTES);
}

static void define_block(pm_step *step, const pm_cpu_block *block, const conv_axis *width,
                         bool packs_locally) {
    int64_t phases = block->fold_phases;
    pm_step_define(step, "STORAGE", block->type);
    pm_step_define(step, "LANES", block->lanes);
    pm_step_define(step, "ALONG_CHANNELS", block->along_channels);
    pm_step_define(step, "POSITION_FLOATS", CPU_BUNDLE_CHANNELS(block->along_channels));
    pm_step_define(step, "BLOCK_SLOTS", block->slots);
    pm_step_define(step, "BLOCK_CHANNELS", block->channels);
    pm_step_define(step, "IS_FOLDED", block->is_folded);
    pm_step_define(step, "FOLD_TAPS", block->fold_taps);
    pm_step_define(step, "FOLD_PHASES", phases);
    pm_step_define(step, "FOLD_DILATION", block->fold_taps > 1 ? width->dilation : 1);
    pm_step_define(step, "FOLD_PADDING", (width->padding % phases + phases) % phases);
    pm_step_define(step, "PACKS_LOCALLY", packs_locally);
}

static void write_pack_step(pm_step *step, const pm_cpu_tiling *tiling, uint32_t from,
                            uint32_t to) {
    cpu_conv_parameters parameters = tiling->parameters;
    const conv_geometry *geometry = &parameters.geometry;
    parameters.chunk_channels = PACK_CHANNELS;
    pm_step_init(step, &pm_cpu_conv_pack_program, &parameters, 1,
                 geometry->groups * pm_ceil_div(geometry->in_channels, PACK_CHANNELS));
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    step->operands[0].slot = from;
    step->operands[1].slot = to;
    /* Only a panel's row matters here, so blocks that share it share the kernel. */
    pm_cpu_block row = {.lanes = 4,
                        .type = tiling->block.type,
                        .slots = 1,
                        .channels = pm_cpu_panel_channels(&tiling->block),
                        .fold_taps = tiling->block.fold_taps,
                        .fold_phases = 1};
    define_block(step, &row, &(conv_axis){.dilation = 1}, false);
}

static void write_main_step(pm_step *step, const pm_cpu_tiling *tiling, uint32_t weight_slot,
                            uint32_t cores) {
    pm_step_init(step, &pm_cpu_conv_transpose_program, &tiling->parameters, 1, tiling->tasks);
    define_block(step, &tiling->block, &tiling->parameters.geometry.axes[AXIS_W],
                 tiling->packs_locally);
    step->shared_bytes = (uint32_t)tiling->local_bytes;
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    double reports = fmax(1, tiling->cost / REPORT_COST);
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)tiling->tasks / reports), pm_max(1, cores) * 8);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = weight_slot;
    step->operands[2].slot = PM_SLOT_CONV_BIAS;
    step->operands[3].slot = PM_SLOT_CONV_OUTPUT;
}

static void add_candidate(const pm_cpu_tiling *tiling, bool is_prepared, uint32_t cores,
                          pm_candidates *candidates) {
    const pm_cpu_block *block = &tiling->block;
    const conv_geometry *geometry = &tiling->parameters.geometry;
    pm_schedule schedule = {
        .engine = PORTMEM_ENGINE_CPU,
        .multiply_adds = pm_conv_multiply_adds(geometry),
        .issued_multiply_adds = tiling->issued_multiply_adds,
        .occupancy = -1,
        .cost = tiling->cost,
    };
    snprintf(schedule.tile, sizeof schedule.tile, "%s-%dx%dx%d%s",
             block->along_channels ? "channels" : "positions",
             block->slots * pm_cpu_slot_positions(block), pm_cpu_panel_channels(block),
             block->fold_phases, tiling->packs_locally ? "" : "-packed");
    uint32_t weight_slot = PM_SLOT_CONV_WEIGHT;
    int64_t bytes = packed_bytes(block, geometry);
    if (is_prepared) {
        schedule.prepared_weight_bytes = (uint64_t)bytes;
        write_pack_step(&schedule.prepare, tiling, PM_SLOT_CONV_PLAIN_WEIGHT, PM_SLOT_CONV_WEIGHT);
    } else if (!tiling->packs_locally) {
        weight_slot = PM_SLOT_WORKSPACE;
        schedule.workspace_bytes = (uint64_t)bytes;
        schedule.cost += LAUNCH_COST + (double)bytes / sizeof(float) * PACK_COST / fmax(1, cores);
        write_pack_step(&schedule.steps[schedule.step_count++], tiling, PM_SLOT_CONV_WEIGHT,
                        PM_SLOT_WORKSPACE);
    }
    schedule.main_step = schedule.step_count++;
    write_main_step(&schedule.steps[schedule.main_step], tiling, weight_slot, cores);
    pm_candidates_add(candidates, &schedule);
}

/* The same layer on a grid of middling size, with only the direction of its strides kept. */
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
static void plan_prepared(const pm_conv_problem *problem, const portmem_device_info *device,
                          pm_candidates *candidates) {
    conv_geometry typical = typical_geometry(problem);
    pm_cpu_block blocks[MAX_BLOCKS];
    pm_cpu_tiling tiling;
    int count = list_blocks(&typical, problem->type, device, blocks), best = 0;
    double best_cost = INFINITY;
    for (int i = 0; i < count; i++) {
        if (pm_cpu_find_tiling(&typical, &blocks[i], false, device, &tiling) &&
            tiling.cost < best_cost) {
            best_cost = tiling.cost;
            best = i;
        }
    }
    conv_geometry geometry = pm_conv_simplify(&problem->geometry, true);
    pm_cpu_block block = blocks[best];
    fit_block(&block, &geometry.axes[AXIS_W]);
    if (block.is_folded && (!can_fold(&geometry.axes[AXIS_W]) || block.slots == 0)) {
        geometry.axes[AXIS_W] = problem->geometry.axes[AXIS_W];
        block = blocks[best];
    }
    if (pm_cpu_find_tiling(&geometry, &block, false, device, &tiling))
        add_candidate(&tiling, true, device->multiprocessors, candidates);
}

portmem_status pm_cpu_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                          pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    PM_TRY(pm_cpu_require_device(device));
    pm_conv_problem split = *problem;
    split_width(&split);
    if (problem->has_prepared_weights) {
        plan_prepared(&split, device, candidates);
        return PORTMEM_OK;
    }
    conv_geometry geometry = pm_conv_simplify(&split.geometry, false);
    pm_cpu_block blocks[MAX_BLOCKS];
    int count = list_blocks(&geometry, problem->type, device, blocks);
    for (int i = 0; i < count; i++) {
        pm_cpu_tiling tiling;
        if (pm_cpu_find_tiling(&geometry, &blocks[i], true, device, &tiling))
            add_candidate(&tiling, false, device->multiprocessors, candidates);
        if ((uint64_t)packed_bytes(&blocks[i], &geometry) <= request->workspace_limit_bytes &&
            geometry.batch > 0 && pm_cpu_find_tiling(&geometry, &blocks[i], false, device, &tiling))
            add_candidate(&tiling, false, device->multiprocessors, candidates);
    }
    return PORTMEM_OK;
}
