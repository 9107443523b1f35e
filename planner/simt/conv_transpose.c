/* A schedule has up to three steps: pack the weights, convolve, and add the splits. The workspace
 * holds the packed weights and then the splits; a schedule does without whichever does not fit. */
#include "planner/simt/engine.h"

#include "base/arithmetic.h"
#include "planner/simt/conv_transpose_cost.h"

#include <stdio.h>

#define MIN_SPLIT_CHANNELS 16
#define MAX_OUTER_PHASES 4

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
    pm_split_output output;
    double multiply_adds;
} planning;

static uint64_t packed_workspace_bytes(const planning *plan, const pm_simt_lowered *lowered) {
    return lowered->form.reads_packed && !plan->has_prepared_weights ? plan->packed_bytes : 0;
}

/* Finishes the convolution's parameters, with at most `splits` splits of the input channels. */
static void divide_work(pm_simt_lowered *lowered, const pm_simt_shape *shape, int64_t splits) {
    simt_conv_transpose_parameters *p = &lowered->parameters;
    p->n_tiles = pm_fast_divisor(pm_ceil_div(p->columns, shape->tile_n));
    p->split_channels = (i32)pm_round_up(pm_ceil_div(p->in_channels, splits), shape->tile_k);
    p->splits = pm_fast_divisor(pm_ceil_div(p->in_channels, p->split_channels));
    /* Threads that share nothing can follow the groups, where those are neighbours in memory. */
    if (lowered->form.is_direct && !shape->staged_channels && !lowered->contiguous_rows &&
        p->block_groups.value > 1) {
        p->thread_groups = p->block_groups;
        p->block_groups = pm_fast_divisor(1);
    }
}

/* Splits give a small grid enough blocks. */
static int64_t choose_splits(const planning *plan, pm_simt_lowered lowered,
                             const pm_simt_shape *shape) {
    uint64_t room = plan->workspace_limit_bytes - packed_workspace_bytes(plan, &lowered);
    int64_t most = pm_min(lowered.parameters.in_channels / MIN_SPLIT_CHANNELS,
                          pm_split_k_most(plan->output, room));
    int64_t best = 1;
    double best_cost = 0;
    for (int64_t splits = 1; splits <= most; splits++) {
        divide_work(&lowered, shape, splits);
        if (lowered.parameters.splits.value != splits)
            continue;
        double cost = pm_simt_conv_transpose_cost(&lowered, shape, plan->device) +
                      pm_gpu_split_k_cycles(plan->output, splits, plan->device);
        if (splits == 1 || cost < best_cost) {
            best = splits;
            best_cost = cost;
        }
    }
    return best;
}

static void add_conv_step(const planning *plan, const pm_simt_lowered *lowered,
                          const pm_simt_shape *shape, pm_schedule *schedule) {
    uint64_t packed_bytes = packed_workspace_bytes(plan, lowered);
    schedule->main_step = schedule->step_count++;
    pm_step *step = &schedule->steps[schedule->main_step];
    pm_step_init(
        step,
        lowered->form.is_direct ? &pm_simt_conv_transpose_direct : &pm_simt_conv_transpose_tiled,
        &lowered->parameters, (uint32_t)shape->block.threads, pm_simt_blocks(lowered, shape));
    schedule->occupancy = pm_simt_shape_apply(shape, lowered, plan->device, step);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = packed_bytes > 0 ? PM_SLOT_WORKSPACE : PM_SLOT_CONV_WEIGHT;
    bool is_split = lowered->parameters.splits.value > 1;
    pm_step_set_output(step, 2, is_split ? PM_SLOT_WORKSPACE : PM_SLOT_OUTPUT, lowered->form.type,
                       lowered->form.type);
    pm_step_define_residual(step);
    step->operands[PM_SIMT_OUTPUT].offset_bytes = is_split ? packed_bytes : 0;
    double cost = pm_simt_conv_transpose_cost(lowered, shape, plan->device);
    pm_gpu_cut_launches(step, cost, shape->block.blocks_per_sm, plan->device);
    schedule->cost += cost;
}

static void make_schedule(const planning *plan, pm_simt_lowered lowered, const pm_simt_shape *shape,
                          pm_schedule *schedule) {
    *schedule = (pm_schedule){.engine = PORTMEM_ENGINE_SIMT, .multiply_adds = plan->multiply_adds};
    snprintf(schedule->tile, sizeof schedule->tile, "%s-%dx%d-by-%dx%d",
             lowered.form.is_direct ? "direct" : "tiled",
             lowered.form.is_direct ? shape->block.threads * lowered.form.run : shape->tile_m,
             shape->tile_n * lowered.fold, shape->thread_m, shape->thread_n * lowered.fold);
    if (lowered.form.reads_packed)
        pm_simt_add_packing(schedule, &plan->pack, lowered.form.type, plan->has_prepared_weights,
                            plan->device);

    int64_t splits = choose_splits(plan, lowered, shape);
    split_k_parameters reduce = {0};
    if (splits > 1) {
        conv_geometry with_splits = *plan->geometry;
        reduce = pm_split_k_of_conv(&with_splits, lowered.form.type, splits);
        pm_simt_lower(&lowered, &with_splits, lowered.form);
        lowered.parameters.output_split_stride = reduce.split_stride;
    }
    divide_work(&lowered, shape, splits);
    add_conv_step(plan, &lowered, shape, schedule);
    schedule->issued_multiply_adds = pm_simt_issued_multiply_adds(&lowered, shape);
    if (splits > 1)
        pm_simt_add_reduction(schedule, &reduce, lowered.form.type, PM_SLOT_OUTPUT, plan->device);
}

/* Packing lets the tiled kernel read whole quads of weights. A plain GEMM's are in order already.
 */
static bool should_pack(const planning *plan) {
    const conv_geometry *geometry = plan->geometry;
    return geometry->batch > 0 && plan->packed_bytes <= plan->workspace_limit_bytes &&
           !pm_simt_is_gemm(geometry) && !pm_conv_has_one_input(geometry);
}

/* Gives the fewest threads of any candidate that it adds, or INT32_MAX. */
static int32_t add_tiled(const planning *plan, pm_candidates *candidates) {
    pm_simt_lowered lowered;
    pm_simt_form form = {.type = plan->output.type,
                         .reads_packed = plan->has_prepared_weights || should_pack(plan),
                         .run = 1};
    pm_simt_lower(&lowered, plan->geometry, form);
    int64_t width = (int64_t)lowered.parameters.columns * lowered.fold;
    int32_t fewest_threads = INT32_MAX;
    for (int i = 0; i < PM_SIMT_CONV_TRANSPOSE_TILE_COUNT && width >= MIN_TILED_WIDTH; i++) {
        const pm_simt_tile *tile = &pm_simt_conv_transpose_tiles[i];
        pm_simt_shape shape;
        if (width < tile->least_n || width > tile->most_n ||
            !pm_simt_tiled_shape(&lowered, tile, plan->device, &shape))
            continue;
        pm_schedule schedule;
        make_schedule(plan, lowered, &shape, &schedule);
        pm_candidates_add(candidates, &schedule);
        fewest_threads = (int32_t)pm_min(fewest_threads, shape.block.threads);
    }
    return fewest_threads;
}

/* A team adds its sums by shuffles, which OpenCL 1.2 lacks. */
static int32_t largest_team(const planning *plan, const pm_simt_lowered *lowered) {
    bool has_shuffles = plan->device->backend == PORTMEM_BACKEND_CUDA;
    return has_shuffles && lowered->outer_phases > 1 && !lowered->contiguous_rows ? 2 : 1;
}

/* More phases in a thread save loads, but leave fewer blocks. False if nothing fits. */
static bool make_direct_schedule(const planning *plan, int32_t threads, int32_t run,
                                 pm_schedule *best) {
    pm_simt_form form = {.type = plan->output.type,
                         .is_direct = true,
                         .reads_packed = plan->has_prepared_weights,
                         .run = run,
                         .most_outer_phases = MAX_OUTER_PHASES};
    bool fits = false;
    while (form.most_outer_phases > 0) {
        pm_simt_lowered lowered;
        pm_simt_lower(&lowered, plan->geometry, form);
        form.most_outer_phases = lowered.outer_phases / 2;
        for (int32_t team = 1; team <= largest_team(plan, &lowered); team++) {
            pm_simt_shape shape;
            if (!pm_simt_direct_shape(&lowered, threads, team, plan->device, &shape))
                continue;
            pm_schedule schedule;
            make_schedule(plan, lowered, &shape, &schedule);
            if (!fits || schedule.cost < best->cost)
                *best = schedule;
            fits = true;
        }
    }
    return fits;
}

/* The smaller block is only there to fall back on, so it never ranks above the larger. */
static void add_direct(const planning *plan, bool needs_fallback, pm_candidates *candidates) {
    double least_cost = 0;
    for (int32_t threads = 2 * PM_SIMT_MIN_THREADS; threads >= PM_SIMT_MIN_THREADS; threads /= 2) {
        pm_schedule schedule;
        if (!make_direct_schedule(plan, threads, PM_SIMT_RUN, &schedule))
            continue;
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
        .output = pm_conv_output(geometry, problem->type),
        .multiply_adds = pm_conv_transpose_multiply_adds(geometry),
    };

    bool needs_fallback = geometry->in_channels < MIN_TILED_IN_CHANNELS ||
                          add_tiled(&plan, candidates) > PM_SIMT_MIN_THREADS;
    if (needs_fallback || geometry->out_channels <= MAX_DIRECT_OUT_CHANNELS)
        add_direct(&plan, needs_fallback, candidates);
    /* With the usual run, a depthwise thread spends its time finding its place. */
    pm_schedule longer;
    if (geometry->in_channels == 1 && geometry->out_channels == 1 &&
        make_direct_schedule(&plan, 2 * PM_SIMT_MIN_THREADS, 2 * PM_SIMT_RUN, &longer))
        pm_candidates_add(candidates, &longer);
}
