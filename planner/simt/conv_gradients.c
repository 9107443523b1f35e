/* Each gradient is one step, or else one that sums slices of the positions into the workspace and
 * one that adds them. */
#include "planner/simt/conv_gradients.h"

#include "base/arithmetic.h"
#include "planner/conv.h"
#include "planner/simt/patch_shape.h"

#define ABSENT_SLOT (PM_SLOT_GRADIENTS_BIAS + 1)
#define TEAM_THREADS 128
#define BIAS_THREADS 256
#define MAX_LANES 32
#define SECTOR_LANES 8

static void add_steps(pm_schedule *schedule, const pm_patch_shape *shape,
                      const pm_patch_product *product, const portmem_device_info *device) {
    bool is_bias = product->kind == PM_PATCHES_BIAS_GRADIENT, is_sliced = shape->slices > 1;
    uint32_t result_slot = is_bias ? PM_SLOT_GRADIENTS_BIAS : PM_SLOT_GRADIENTS_WEIGHT;
    simt_reduce reduce = {0};
    if (is_sliced)
        reduce = pm_simt_reduce_packed(pm_patch_output(product), shape->slices);
    pm_step *step =
        pm_patch_add_step(schedule, shape, product, reduce.slice_stride, !is_bias, device);
    step->needed_slot = result_slot;
    step->operands[0].slot = PM_SLOT_GRADIENTS_OUTPUT;
    step->operands[1].slot = is_bias ? ABSENT_SLOT : PM_SLOT_GRADIENTS_INPUT;
    step->operands[2].slot = ABSENT_SLOT;
    step->operands[3].slot = is_sliced ? PM_SLOT_WORKSPACE : result_slot;
    if (is_sliced)
        pm_simt_add_reduce_step(schedule, &reduce, product->type, ABSENT_SLOT, result_slot, device);
}

static int32_t count_lanes(const pm_patch_product *product, int32_t most) {
    int32_t lanes = 1;
    while (product->has_interleaved_groups && lanes < pm_min(product->parameters.groups, most))
        lanes *= 2;
    return lanes;
}

/* More lanes read better, but leave fewer blocks where there is no workspace for slices. */
static bool choose_team(pm_patch_shape *best, const pm_patch_product *product,
                        const pm_request *request) {
    static const int32_t most_lanes[] = {MAX_LANES, SECTOR_LANES, 1};
    pm_patch_shape shape = *best;
    bool fits = false;
    for (size_t i = 0; i < PM_COUNT(most_lanes); i++) {
        if (shape.lanes == count_lanes(product, most_lanes[i]))
            continue;
        shape.lanes = count_lanes(product, most_lanes[i]);
        if (pm_patch_shape_choose(&shape, product, request->workspace_limit_bytes,
                                  request->device) &&
            (!fits || shape.cost < best->cost)) {
            *best = shape;
            fits = true;
        }
    }
    return fits;
}

bool pm_simt_add_bias_gradient(pm_schedule *schedule, const pm_conv_problem *problem,
                               const pm_request *request, int32_t most_threads) {
    conv_geometry conv = pm_conv_adjoint(&problem->geometry);
    pm_patch_product product = pm_patches_of_bias_gradient(&conv, problem->type);
    bool is_roomy = pm_min(most_threads, request->device->max_threads_per_block) >= BIAS_THREADS;
    pm_patch_shape shape = {
        .rows = 1, .columns = 1, .block.threads = is_roomy ? BIAS_THREADS : PM_SIMT_MIN_THREADS};
    if (!choose_team(&shape, &product, request))
        return false;
    add_steps(schedule, &shape, &product, request->device);
    return true;
}

/* A candidate that is only there to fall back on has small blocks throughout, and ranks last. */
static void add_candidate(const pm_conv_problem *problem, const pm_request *request,
                          const pm_patch_product *product, pm_patch_shape shape, bool is_fallback,
                          pm_candidates *candidates) {
    bool fits = shape.tile ? pm_patch_shape_choose(&shape, product, request->workspace_limit_bytes,
                                                   request->device)
                           : choose_team(&shape, product, request);
    if (!fits)
        return;
    pm_schedule schedule = {.engine = PORTMEM_ENGINE_SIMT,
                            .multiply_adds = pm_conv_multiply_adds(&problem->geometry)};
    add_steps(&schedule, &shape, product, request->device);
    if (!pm_simt_add_bias_gradient(&schedule, problem, request,
                                   is_fallback ? PM_SIMT_MIN_THREADS : BIAS_THREADS))
        return;
    if (is_fallback && candidates->count > 0 &&
        schedule.cost < candidates->schedules[candidates->count - 1].cost)
        schedule.cost = candidates->schedules[candidates->count - 1].cost;
    pm_candidates_add(candidates, &schedule);
}

void pm_simt_plan_conv_gradients(const pm_conv_problem *problem, const pm_request *request,
                                 pm_candidates *candidates) {
    conv_geometry conv = pm_conv_adjoint(&problem->geometry);
    pm_patch_product product = pm_patches_of_weight_gradient(&conv, problem->type);
    const simt_patches *p = &product.parameters;
    for (int i = 0; i < PM_SIMT_PATCH_TILE_COUNT; i++)
        if (pm_patch_tile_suits(&product, &pm_simt_patch_tiles[i]))
            add_candidate(problem, request, &product,
                          (pm_patch_shape){.tile = &pm_simt_patch_tiles[i]}, false, candidates);

    pm_patch_shape team = {.rows = 8, .columns = 8, .block.threads = TEAM_THREADS};
    if (p->columns > 4)
        add_candidate(problem, request, &product, team, false, candidates);
    team.columns = p->columns > 1 ? 4 : 1;
    team.rows = p->columns > 1 || p->rows <= 4 ? 4 : 16;
    add_candidate(problem, request, &product, team, false, candidates);
    team.block.threads = PM_SIMT_MIN_THREADS;
    add_candidate(problem, request, &product, team, true, candidates);
}
