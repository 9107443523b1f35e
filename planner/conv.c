#include "planner/conv.h"

#include "planner/cpu/correlation.h"
#include "planner/simt/conv.h"
#include "planner/tensor/engine.h"

conv_geometry pm_conv_adjoint(const conv_geometry *geometry) {
    conv_geometry adjoint = *geometry;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *axis = &geometry->axes[a];
        adjoint.axes[a].input = axis->output;
        adjoint.axes[a].output = axis->input;
        adjoint.axes[a].input_stride = axis->output_stride;
        adjoint.axes[a].output_stride = axis->input_stride;
    }
    adjoint.in_channels = geometry->out_channels;
    adjoint.out_channels = geometry->in_channels;
    adjoint.input_batch_stride = geometry->output_batch_stride;
    adjoint.input_channel_stride = geometry->output_channel_stride;
    adjoint.output_batch_stride = geometry->input_batch_stride;
    adjoint.output_channel_stride = geometry->input_channel_stride;
    return adjoint;
}

conv_geometry pm_conv_drop_idle_taps(const conv_geometry *geometry) {
    conv_geometry adjoint = pm_conv_adjoint(geometry);
    conv_geometry simple = pm_conv_simplify(&adjoint, false);
    for (int a = 0; a < AXES; a++)
        if (adjoint.axes[a].input == 1)
            simple.axes[a].stride = 1; /* with one output it has no effect */
    return pm_conv_adjoint(&simple);
}

portmem_status pm_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                            pm_candidates *candidates) {
    portmem_engine engine = pm_tensor_or_usual_for_conv(problem, request);
    candidates->count = 0;
    switch (engine) {
    case PORTMEM_ENGINE_CPU:
        PM_TRY(pm_cpu_plan_conv(problem, request, candidates));
        break;
    case PORTMEM_ENGINE_SIMT:
        pm_simt_plan_conv(problem, request, candidates);
        break;
    case PORTMEM_ENGINE_TENSOR:
        PM_TRY(pm_tensor_plan_conv(problem, request, candidates));
        break;
    default:
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "the %s engine has no convolution",
                       portmem_engine_name(engine));
    }
    return pm_candidates_require(candidates, engine, request->device);
}
