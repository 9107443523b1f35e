/* A schedule has up to three steps: pack the weights, convolve, and add the slices. The workspace
 * holds the packed weights and then the slices; a schedule does without whichever does not fit. */
#include "planner/simt/conv_transpose.h"

#include "base/arithmetic.h"
#include "planner/simt/conv_transpose_cost.h"

#include <stdio.h>

#define MAX_SLICES 32
#define MIN_SLICE_CHANNELS 16

/* Where each kernel is worth ranking. */
#define MAX_DIRECT_OUT_CHANNELS 16
#define MIN_TILED_IN_CHANNELS 4
#define MIN_TILED_WIDTH 16

typedef struct planning {
    const conv_geometry *geometry;
    const portmem_device_info *device;
    bool has_prepared_weights;
    uint64_t workspace_limit_bytes;
    simt_pack pack;
    uint64_t packed_bytes;
    pm_simt_output output;
    double multiply_adds;
} planning;

static uint64_t packed_workspace_bytes(const planning *plan, const pm_simt_layer *layer) {
    return layer->form.reads_packed && !plan->has_prepared_weights ? plan->packed_bytes : 0;
}

/* Finishes the layer's parameters, with at most `slices` slices of the input channels. */
static void divide_work(pm_simt_layer *layer, const pm_simt_shape *shape, int64_t slices) {
    simt_conv *p = &layer->parameters;
    p->column_tiles = pm_simt_divisor(pm_ceil_div(p->columns, shape->tile_columns));
    p->slice_channels = (i32)pm_round_up(pm_ceil_div(p->in_channels, slices), shape->depth);
    p->slices = pm_simt_divisor(pm_ceil_div(p->in_channels, p->slice_channels));
    /* Threads that share nothing can follow the groups, where those are neighbours in memory. */
    if (layer->form.is_direct && !shape->staged_channels && !layer->contiguous_rows &&
        p->block_groups.value > 1) {
        p->thread_groups = p->block_groups;
        p->block_groups = pm_simt_divisor(1);
    }
}

/* Slices give a small grid enough blocks. */
static int64_t choose_slices(const planning *plan, pm_simt_layer layer,
                             const pm_simt_shape *shape) {
    uint64_t room = plan->workspace_limit_bytes - packed_workspace_bytes(plan, &layer);
    int64_t most = pm_min(pm_min(MAX_SLICES, layer.parameters.in_channels / MIN_SLICE_CHANNELS),
                          pm_simt_most_slices(plan->output, room));
    int64_t best = 1;
    double best_cost = 0;
    for (int64_t slices = 1; slices <= most; slices++) {
        divide_work(&layer, shape, slices);
        if (layer.parameters.slices.value != slices)
            continue;
        double cost = pm_simt_conv_cost(&layer, shape, plan->device) +
                      pm_simt_reduce_cost(plan->output, slices, plan->device);
        if (slices == 1 || cost < best_cost) {
            best = slices;
            best_cost = cost;
        }
    }
    return best;
}

static void add_conv_step(const planning *plan, const pm_simt_layer *layer,
                          const pm_simt_shape *shape, pm_schedule *schedule) {
    uint64_t packed_bytes = packed_workspace_bytes(plan, layer);
    schedule->main_step = schedule->step_count++;
    pm_step *step = &schedule->steps[schedule->main_step];
    pm_step_init(step, layer->form.is_direct ? &pm_simt_conv_direct : &pm_simt_conv_tiled,
                 &layer->parameters, (uint32_t)shape->block.threads, pm_simt_blocks(layer, shape));
    schedule->occupancy = pm_simt_shape_apply(shape, layer, plan->device, step);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = packed_bytes > 0 ? PM_SLOT_WORKSPACE : PM_SLOT_CONV_WEIGHT;
    step->operands[2].slot = PM_SLOT_CONV_BIAS;
    step->operands[3] = layer->parameters.is_final
                            ? (pm_step_operand){PM_SLOT_CONV_OUTPUT, 0}
                            : (pm_step_operand){PM_SLOT_WORKSPACE, packed_bytes};
    double cost = pm_simt_conv_cost(layer, shape, plan->device);
    pm_simt_cut_launches(step, cost, shape->block.blocks_per_sm, plan->device);
    schedule->cost += cost;
}

static void make_schedule(const planning *plan, pm_simt_layer layer, const pm_simt_shape *shape,
                          pm_schedule *schedule) {
    *schedule = (pm_schedule){.engine = PORTMEM_ENGINE_SIMT, .multiply_adds = plan->multiply_adds};
    snprintf(schedule->tile, sizeof schedule->tile, "%s-%dx%d-by-%dx%d",
             layer.form.is_direct ? "direct" : "tiled",
             shape->tile_rows * (layer.form.is_direct ? PM_SIMT_RUN : 1),
             shape->tile_columns * layer.fold, shape->rows, shape->columns * layer.fold);
    if (layer.form.reads_packed)
        pm_simt_add_packing(schedule, &plan->pack, layer.form.type, plan->has_prepared_weights,
                            plan->device);

    int64_t slices = choose_slices(plan, layer, shape);
    simt_reduce reduce = {0};
    if (slices > 1) {
        conv_geometry sliced = *plan->geometry;
        reduce = pm_simt_lay_out_slices(plan->output, slices, &sliced);
        pm_simt_layer_init(&layer, &sliced, layer.form);
        layer.parameters.output_slice_stride = reduce.slice_stride;
        layer.parameters.is_final = 0;
    }
    divide_work(&layer, shape, slices);
    add_conv_step(plan, &layer, shape, schedule);
    schedule->issued_multiply_adds = pm_simt_issued_multiply_adds(&layer, shape);
    if (slices > 1)
        pm_simt_add_reduce_step(schedule, &reduce, layer.form.type, PM_SLOT_CONV_BIAS,
                                PM_SLOT_CONV_OUTPUT, plan->device);
}

/* Packing lets the tiled kernel read whole quads of weights. A product's are in order already. */
static bool should_pack(const planning *plan) {
    const conv_geometry *geometry = plan->geometry;
    return geometry->batch > 0 && plan->packed_bytes <= plan->workspace_limit_bytes &&
           !pm_simt_is_product(geometry) && !pm_simt_is_point(geometry);
}

/* Gives the fewest threads of any candidate that it adds, or INT32_MAX. */
static int32_t add_tiled(const planning *plan, pm_candidates *candidates) {
    pm_simt_layer layer;
    pm_simt_form form = {.type = plan->output.type,
                         .reads_packed = plan->has_prepared_weights || should_pack(plan)};
    pm_simt_layer_init(&layer, plan->geometry, form);
    int64_t width = (int64_t)layer.parameters.columns * layer.fold;
    int32_t fewest_threads = INT32_MAX;
    for (int i = 0; i < PM_SIMT_TILE_COUNT && width >= MIN_TILED_WIDTH; i++) {
        const pm_simt_tile *tile = &pm_simt_tiles[i];
        pm_simt_shape shape;
        if (width < tile->least_layer_width || width > tile->most_layer_width ||
            !pm_simt_tiled_shape(&layer, tile, plan->device, &shape))
            continue;
        pm_schedule schedule;
        make_schedule(plan, layer, &shape, &schedule);
        pm_candidates_add(candidates, &schedule);
        fewest_threads = (int32_t)pm_min(fewest_threads, shape.block.threads);
    }
    return fewest_threads;
}

/* The smaller block is only there to fall back on, so it never ranks above the larger. */
static void add_direct(const planning *plan, bool needs_fallback, pm_candidates *candidates) {
    pm_simt_layer layer;
    pm_simt_form form = {
        .type = plan->output.type, .is_direct = true, .reads_packed = plan->has_prepared_weights};
    pm_simt_layer_init(&layer, plan->geometry, form);
    double least_cost = 0;
    for (int32_t threads = 2 * PM_SIMT_MIN_THREADS; threads >= PM_SIMT_MIN_THREADS; threads /= 2) {
        pm_simt_shape shape;
        if (!pm_simt_direct_shape(&layer, threads, plan->device, &shape))
            continue;
        pm_schedule schedule;
        make_schedule(plan, layer, &shape, &schedule);
        schedule.cost = least_cost = schedule.cost > least_cost ? schedule.cost : least_cost;
        pm_candidates_add(candidates, &schedule);
        if (!needs_fallback)
            return;
    }
}

void pm_simt_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                 pm_candidates *candidates) {
    const conv_geometry *geometry = &problem->geometry;
    simt_pack pack = pm_simt_packing(geometry);
    planning plan = {
        .geometry = geometry,
        .device = request->device,
        .has_prepared_weights = problem->has_prepared_weights,
        .workspace_limit_bytes = request->workspace_limit_bytes,
        .pack = pack,
        .packed_bytes = pm_simt_packed_bytes(&pack, problem->type),
        .output = pm_simt_conv_output(geometry, problem->type),
        .multiply_adds = pm_conv_multiply_adds(geometry),
    };

    bool needs_fallback = geometry->in_channels < MIN_TILED_IN_CHANNELS ||
                          add_tiled(&plan, candidates) > PM_SIMT_MIN_THREADS;
    if (needs_fallback || geometry->out_channels <= MAX_DIRECT_OUT_CHANNELS)
        add_direct(&plan, needs_fallback, candidates);
}
