/* The weights' gradient is a product over all positions. The bias's is a plain sum, which tensor
 * cores would not speed up, so it is the simt engine's. */
#include "base/arithmetic.h"
#include "planner/conv.h"
#include "planner/conv_gradients.h"
#include "planner/simt/conv_gradients.h"
#include "planner/simt/steps.h"
#include "planner/tensor/engine.h"
#include "planner/tensor/layer.h"
#include "planner/tensor/tiling.h"

#define MAX_BIAS_THREADS 256

static tensor_gradient_parameters make_parameters(const conv_geometry *g, portmem_dtype type) {
    tensor_gradient_parameters p = {
        .in_channels = g->in_channels,
        .positions = g->batch,
        .input_batch_stride = g->input_batch_stride,
        .input_channel_stride = g->input_channel_stride,
        .gradient_batch_stride = g->output_batch_stride,
        .gradient_channel_stride = g->output_channel_stride,
        .taps = g->filter_stride,
        .tap_columns = pm_simt_divisor(pm_round_up(g->out_channels, pm_tensor_chunk(type))),
        .out_channels = g->out_channels,
    };
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &g->axes[a];
        p.axes[a] = (tensor_gradient_axis){.input_stride = axis->input_stride,
                                           .gradient_stride = axis->output_stride,
                                           .inputs = pm_simt_divisor(axis->input),
                                           .taps = pm_simt_divisor(axis->taps),
                                           .outputs = axis->output,
                                           .stride = axis->stride,
                                           .dilation = axis->dilation,
                                           .padding = axis->padding};
        p.positions = pm_saturating_mul(p.positions, axis->input);
    }
    return p;
}

static pm_tensor_operand describe_input(const conv_geometry *g, portmem_dtype type) {
    bool is_along_k =
        !pm_tensor_has_channel_chunks(g, type) && pm_tensor_has_position_chunks(g, type);
    return (pm_tensor_operand){.is_along_k = is_along_k,
                               .is_copied = is_along_k || pm_tensor_has_channel_chunks(g, type),
                               .is_ragged = g->in_channels % pm_tensor_chunk(type) != 0,
                               .line_stride = g->axes[AXIS_W].input_stride,
                               .index_registers = 2};
}

static pm_tensor_operand describe_gradient(const conv_geometry *g, portmem_dtype type) {
    conv_geometry adjoint = pm_conv_adjoint(g);
    const conv_axis *width = &g->axes[AXIS_W];
    return (pm_tensor_operand){.is_copied = pm_tensor_has_channel_chunks(&adjoint, type),
                               .is_ragged = g->out_channels % pm_tensor_chunk(type) != 0,
                               .line_stride =
                                   pm_saturating_mul(width->stride, width->output_stride),
                               .index_registers = 6};
}

static void add_candidate(const pm_conv_problem *problem, const pm_request *request,
                          tensor_gradient_parameters p, const pm_tensor_product *product,
                          const pm_tensor_tiling *tiling, pm_candidates *candidates) {
    p.column_tiles = pm_simt_divisor(tiling->column_tiles);
    p.row_tiles = pm_simt_divisor(tiling->row_tiles);
    pm_tensor_launch launch = {.slicing_offset = offsetof(tensor_gradient_parameters, slicing)};
    pm_step *step = &launch.step;
    pm_step_init(step, &pm_tensor_weight_gradient, &p, 0, 0);
    step->needed_slot = PM_SLOT_GRADIENTS_WEIGHT;
    step->operands[0].slot = PM_SLOT_GRADIENTS_INPUT;
    step->operands[1].slot = PM_SLOT_GRADIENTS_OUTPUT;
    step->operands[2].slot = PM_SLOT_GRADIENTS_WEIGHT;
    step->operands[3].slot = PM_SLOT_WORKSPACE;
    pm_schedule schedule = {.multiply_adds = pm_conv_multiply_adds(&problem->geometry)};
    pm_tensor_add_steps(&schedule, product, tiling, &launch);
    if (pm_simt_add_bias_gradient(&schedule, problem, request, MAX_BIAS_THREADS))
        pm_candidates_add(candidates, &schedule);
}

portmem_status pm_tensor_plan_conv_gradients(const pm_conv_problem *problem,
                                             const pm_request *request, pm_candidates *candidates) {
    PM_TRY(pm_tensor_check(problem->type, request));
    conv_geometry geometry = pm_tensor_without_idle_strides(&problem->geometry);
    tensor_gradient_parameters p = make_parameters(&geometry, problem->type);
    pm_tensor_product product = {
        .device = request->device,
        .type = problem->type,
        .a = describe_input(&geometry, problem->type),
        .b = describe_gradient(&geometry, problem->type),
        .window = PM_TENSOR_ONE_TAP,
        .rows = p.in_channels,
        .columns = p.taps * p.tap_columns.value,
        .terms = p.positions,
        .repeats = geometry.groups,
        .mean_rounds = 1,
        .most_rounds = 1,
        .row_alignment = 1,
        .tensor_bytes = pm_tensor_layer_bytes(problem),
        .workspace_limit_bytes = request->workspace_limit_bytes,
    };
    pm_tensor_tiling tilings[PM_TENSOR_MAX_TILINGS];
    int count = pm_tensor_find_tilings(&product, tilings);
    for (int i = 0; i < count; i++)
        if (tilings[i].column_tiles <= INT32_MAX)
            add_candidate(problem, request, p, &product, &tilings[i], candidates);
    return PORTMEM_OK;
}
