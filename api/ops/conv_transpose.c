/* The public calls of the transposed convolution. */
#include "planner/conv_transpose.h"
#include "api/ops/conv_calls.h"
#include "api/ops/types.h"

static portmem_status plan_layer(const void *layer, const pm_request *request,
                                 pm_candidates *candidates) {
    const pm_conv_problem *problem = &((const pm_conv_layer *)layer)->problem;
    PM_TRY(pm_check_device_has_type(request->device, problem->type));
    return pm_plan_conv_transpose(problem, request, candidates);
}

static const pm_operator conv_transpose = {
    .name = "a transposed convolution",
    .problem_bytes = sizeof(pm_conv_layer),
    .plan = plan_layer,
    .classify = pm_conv_classify,
};

portmem_status portmem_conv_transpose_get_sizes(const portmem_conv_transpose_desc *desc,
                                                portmem_conv_transpose_sizes *sizes) {
    pm_conv_layer layer;
    PM_TRY(pm_conv_layer_read(desc, &layer));
    return pm_conv_get_sizes(&layer, sizes);
}

portmem_status portmem_conv_transpose_plan(portmem_context *context,
                                           const portmem_conv_transpose_desc *desc,
                                           const portmem_plan_options *options,
                                           portmem_plan **plan) {
    PM_REQUIRE(plan);
    *plan = NULL;
    pm_conv_layer layer;
    PM_TRY(pm_conv_layer_read(desc, &layer));
    return pm_plan_create(context, &conv_transpose, &layer, options, plan);
}

portmem_status portmem_conv_transpose_run(const portmem_plan *plan, portmem_queue *queue,
                                          const portmem_conv_transpose_args *args) {
    return pm_conv_run(&conv_transpose, plan, queue, args);
}

portmem_status portmem_conv_transpose_prepare_weights(const portmem_plan *plan,
                                                      portmem_queue *queue, portmem_operand plain,
                                                      portmem_operand prepared) {
    return pm_conv_prepare_weights(&conv_transpose, plan, queue, plain, prepared);
}

portmem_status portmem_conv_transpose(portmem_queue *queue, const portmem_conv_transpose_desc *desc,
                                      const portmem_plan_options *options,
                                      const portmem_conv_transpose_args *args) {
    pm_conv_layer layer;
    PM_TRY(pm_conv_layer_read(desc, &layer));
    return pm_conv_plan_and_run(&conv_transpose, queue, &layer, options, args);
}
