/* The tensor engine: where it runs, where it is the default, and its planners. */
#ifndef PM_PLANNER_TENSOR_ENGINE_H
#define PM_PLANNER_TENSOR_ENGINE_H

#include "planner/conv_transpose.h"
#include "planner/gemm.h"

/* Each gives the engine that was asked for. If none was, that is this one where it can run and the
 * problem fills enough of its fragments, and otherwise the one for the kind of device. A layer's
 * engine does not depend on batch or extents, since prepared weights must not. */
portmem_engine pm_tensor_or_usual_for_gemm(const pm_gemm_problem *problem,
                                           const pm_request *request);
portmem_engine pm_tensor_or_usual_for_conv_transpose(const pm_conv_problem *problem,
                                                     const pm_request *request);
/* For a strided convolution, and for gradients. */
portmem_engine pm_tensor_or_usual_for_conv(const pm_conv_problem *problem,
                                           const pm_request *request);

/* Says why the device, the type or the math rules this engine out. */
portmem_status pm_tensor_check(portmem_dtype type, const pm_request *request);

/* These fail only as that does. */
portmem_status pm_tensor_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                                   pm_candidates *candidates);
portmem_status pm_tensor_plan_conv_transpose(const pm_conv_problem *problem,
                                             const pm_request *request, pm_candidates *candidates);
portmem_status pm_tensor_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                                   pm_candidates *candidates);
portmem_status pm_tensor_plan_conv_gradients(const pm_conv_problem *problem,
                                             const pm_request *request, pm_candidates *candidates);

#endif
