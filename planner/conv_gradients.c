#include "planner/conv_gradients.h"

#include "planner/cpu/correlation.h"
#include "planner/simt/conv_gradients.h"
#include "planner/tensor/engine.h"

portmem_status pm_plan_conv_gradients(const pm_conv_problem *problem, const pm_request *request,
                                      pm_candidates *candidates) {
    portmem_engine engine = pm_tensor_or_usual_for_conv(problem, request);
    candidates->count = 0;
    switch (engine) {
    case PORTMEM_ENGINE_CPU:
        PM_TRY(pm_cpu_plan_conv_gradients(problem, request, candidates));
        break;
    case PORTMEM_ENGINE_SIMT:
        pm_simt_plan_conv_gradients(problem, request, candidates);
        break;
    case PORTMEM_ENGINE_TENSOR:
        PM_TRY(pm_tensor_plan_conv_gradients(problem, request, candidates));
        break;
    default:
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "the %s engine has no gradients",
                       portmem_engine_name(engine));
    }
    return pm_candidates_require(candidates, engine, request->device);
}
