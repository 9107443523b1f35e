/* A schedule packs the weights, convolves, and adds the slices. The workspace holds the packed
 * weights and then the slices; a schedule does without whichever does not fit. */
#include "planner/conv.h"
#include "base/arithmetic.h"
#include "planner/simt/cost.h"
#include "planner/simt/layer.h"
#include "planner/tensor/engine.h"
#include "planner/tensor/layer.h"
#include "planner/tensor/tiling.h"

#define PACK_BLOCKS_PER_SM 8

static int64_t count_packed_runs(const tensor_pack_parameters *pack) {
    return pack->groups * pack->runs * pack->taps * pack->out_channels;
}

static uint64_t packed_bytes(const tensor_pack_parameters *pack) {
    return (uint64_t)pm_saturating_mul(count_packed_runs(pack), TENSOR_MMA_BYTES);
}

/* Gives its cost. */
static double make_pack_step(const tensor_pack_parameters *pack, const pm_tensor_product *product,
                             uint32_t from, uint32_t to, pm_step *step) {
    pm_step_init(step, &pm_tensor_pack_weights, pack, TENSOR_PACK_THREADS,
                 pm_ceil_div(count_packed_runs(pack), TENSOR_PACK_THREADS));
    pm_step_define(step, "STORAGE", product->type);
    step->operands[0].slot = from;
    step->operands[1].slot = to;
    double cost = pm_simt_transfer_cost(2 * (double)packed_bytes(pack), product->device);
    pm_simt_cut_launches(step, cost, PACK_BLOCKS_PER_SM, product->device);
    return cost;
}

/* `start` has the packing, if there is any. */
static void add_candidate(const pm_tensor_layer *layer, const pm_tensor_tiling *tiling,
                          const pm_schedule *start, pm_candidates *candidates) {
    tensor_conv_parameters p = layer->parameters;
    p.column_tiles = pm_simt_divisor(tiling->column_tiles);
    p.tile_rows = tiling->stored_rows;
    pm_tensor_launch launch = {.slicing_offset = offsetof(tensor_conv_parameters, slicing),
                               .needs_wide_indices = layer->needs_wide_indices};
    pm_step *step = &launch.step;
    pm_step_init(step, &pm_tensor_conv, &p, 0, 0);
    pm_step_define(step, "B_PACKED",
                   start->workspace_bytes > 0 || start->prepared_weight_bytes > 0);
    pm_step_define(step, "PAIRS_FOLDS", layer->pairs_folds);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = start->workspace_bytes > 0 ? PM_SLOT_WORKSPACE : PM_SLOT_CONV_WEIGHT;
    step->operands[2].slot = PM_SLOT_CONV_BIAS;
    step->operands[3].slot = PM_SLOT_CONV_OUTPUT;
    step->operands[4] = (pm_step_operand){PM_SLOT_WORKSPACE, start->workspace_bytes};
    pm_schedule schedule = *start;
    pm_tensor_add_steps(&schedule, &layer->product, tiling, &launch);
    pm_candidates_add(candidates, &schedule);
}

/* Packing is for weights that cannot be copied as they lie. A single point reads each just once. */
static bool should_pack(const pm_tensor_layer *plain, const conv_geometry *transposed) {
    return transposed->batch > 0 && !plain->product.b.is_copied &&
           !(pm_simt_is_point(transposed) && plain->product.b.line_stride < PM_TENSOR_WARP / 2);
}

static portmem_status plan_layer(const pm_conv_problem *problem, bool is_transposed,
                                 const pm_request *request, pm_candidates *candidates) {
    PM_TRY(pm_tensor_check(problem->type, request));
    conv_geometry transposed =
        is_transposed ? problem->geometry : pm_conv_adjoint(&problem->geometry);
    tensor_pack_parameters pack = pm_tensor_packing(problem, is_transposed);
    pm_tensor_layer layer;
    pm_tensor_layer_init(&layer, problem, is_transposed, problem->has_prepared_weights);
    bool packs =
        should_pack(&layer, &transposed) && packed_bytes(&pack) <= request->workspace_limit_bytes;
    if (packs)
        pm_tensor_layer_init(&layer, problem, is_transposed, true);
    layer.product.device = request->device;

    pm_schedule start = {.multiply_adds = pm_conv_multiply_adds(&transposed)};
    if (problem->has_prepared_weights) {
        start.prepared_weight_bytes = packed_bytes(&pack);
        make_pack_step(&pack, &layer.product, PM_SLOT_CONV_PLAIN_WEIGHT, PM_SLOT_CONV_WEIGHT,
                       &start.prepare);
    } else if (packs) {
        start.workspace_bytes = packed_bytes(&pack);
        start.cost = make_pack_step(&pack, &layer.product, PM_SLOT_CONV_WEIGHT, PM_SLOT_WORKSPACE,
                                    &start.steps[start.step_count++]);
    }
    layer.product.workspace_limit_bytes = request->workspace_limit_bytes - start.workspace_bytes;
    pm_tensor_tiling tilings[PM_TENSOR_MAX_TILINGS];
    int count = pm_tensor_find_tilings(&layer.product, tilings);
    for (int i = 0; i < count; i++)
        add_candidate(&layer, &tilings[i], &start, candidates);
    return PORTMEM_OK;
}

portmem_status pm_tensor_plan_conv_transpose(const pm_conv_problem *problem,
                                             const pm_request *request, pm_candidates *candidates) {
    return plan_layer(problem, true, request, candidates);
}

portmem_status pm_tensor_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                                   pm_candidates *candidates) {
    return plan_layer(problem, false, request, candidates);
}
