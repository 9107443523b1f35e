#include "planner/cpu/conv_transpose_schedule.h"

#include "planner/cpu/limits.h"
#include "planner/problem/conv.h"

#include <math.h>
#include <stdio.h>

#define PACK_CHANNELS 16
#define PACK_COST 5.5       /* of one weight, in the unit of conv_transpose_cost.c */
#define LAUNCH_COST 60000.0 /* likewise */
#define REPORT_COST 1e9     /* of the work between two reports of progress */

int64_t pm_cpu_packed_bytes(const pm_cpu_block *block, const conv_geometry *geometry) {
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

static void start_step(pm_step *step, const pm_program *program,
                       const cpu_conv_transpose_parameters *parameters, int64_t blocks) {
    pm_step_init(step, program, parameters, 1, blocks);
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
}

static void write_pack_step(pm_step *step, const pm_cpu_tiling *tiling) {
    cpu_conv_transpose_parameters parameters = tiling->parameters;
    const conv_geometry *geometry = &parameters.geometry;
    parameters.k_block_channels = PACK_CHANNELS;
    start_step(step, &pm_cpu_conv_transpose_pack, &parameters,
               geometry->groups * pm_ceil_div(geometry->in_channels, PACK_CHANNELS));
    pm_step_define(step, "STORAGE", tiling->block.type);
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
    start_step(step, &pm_cpu_conv_transpose, &tiling->parameters, tiling->tasks);
    define_block(step, &tiling->block, &tiling->parameters.geometry.axes[AXIS_W],
                 tiling->packs_locally);
    pm_step_define(step, "SPANS_PHASES", tiling->block.spans_phases);
    step->shared_bytes = (uint32_t)tiling->local_bytes;
    double reports = fmax(1, tiling->cost / REPORT_COST);
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)tiling->tasks / reports), pm_max(1, cores) * 8);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = weight_slot;
    pm_step_set_output(step, 2, PM_SLOT_OUTPUT, tiling->block.type, tiling->block.type);
    pm_step_define_residual(step);
}

/* Adds a step of the same kernel that gives every output its bias and activation: a layer of stride
 * 1 whose one tap meets only padding. False if it does not fit. */
static bool add_gap_step(pm_schedule *schedule, const pm_cpu_tiling *tiling, uint32_t weight_slot,
                         const portmem_device_info *device) {
    conv_geometry empty = tiling->parameters.geometry;
    empty.in_channels = 1;
    for (conv_axis *axis = empty.axes; axis < empty.axes + AXES; axis++)
        axis->input = axis->taps = axis->stride = axis->dilation = axis->padding = 1;
    pm_cpu_tiling fill;
    if (!pm_cpu_find_tiling(&empty, &tiling->block, tiling->packs_locally, device, &fill))
        return false;
    write_main_step(&schedule->steps[schedule->step_count++], &fill, weight_slot,
                    device->multiprocessors);
    schedule->cost += LAUNCH_COST + fill.cost;
    return true;
}

void pm_cpu_add_tiling(const pm_cpu_tiling *tiling, bool is_prepared,
                       const portmem_device_info *device, pm_candidates *candidates) {
    uint32_t cores = device->multiprocessors;
    const pm_cpu_block *block = &tiling->block;
    const conv_geometry *geometry = &tiling->parameters.geometry;
    pm_schedule schedule = {
        .engine = PORTMEM_ENGINE_CPU,
        .multiply_adds = pm_conv_transpose_multiply_adds(geometry),
        .issued_multiply_adds = tiling->issued_multiply_adds,
        .occupancy = -1,
        .cost = tiling->cost,
    };
    snprintf(schedule.tile, sizeof schedule.tile, "%s-%dx%dx%d%s",
             !block->along_channels ? "positions"
             : block->spans_phases  ? "phases"
                                    : "channels",
             block->slots * pm_cpu_slot_positions(block), pm_cpu_panel_channels(block),
             block->fold_phases, tiling->packs_locally ? "" : "-packed");
    uint32_t weight_slot = PM_SLOT_CONV_WEIGHT;
    int64_t bytes = pm_cpu_packed_bytes(block, geometry);
    if (!tiling->packs_locally) {
        pm_step packing;
        write_pack_step(&packing, tiling);
        pm_conv_add_packing(&schedule, &packing, (uint64_t)bytes, is_prepared);
    }
    if (!tiling->packs_locally && !is_prepared) {
        weight_slot = PM_SLOT_WORKSPACE;

        schedule.cost += LAUNCH_COST + (double)bytes / sizeof(float) * PACK_COST / fmax(1, cores);
    }
    if (!block->spans_phases && pm_cpu_skips_gaps(geometry) &&
        !add_gap_step(&schedule, tiling, weight_slot, device))
        return;
    schedule.main_step = schedule.step_count++;
    write_main_step(&schedule.steps[schedule.main_step], tiling, weight_slot, cores);
    pm_candidates_add(candidates, &schedule);
}
