/* Plans strided convolutions and gradients on a CPU, both as correlations. */
#ifndef PM_PLANNER_CPU_CORRELATION_H
#define PM_PLANNER_CPU_CORRELATION_H

#include "planner/conv_transpose.h"

portmem_status pm_cpu_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                                pm_candidates *candidates);
portmem_status pm_cpu_plan_conv_gradients(const pm_conv_problem *problem, const pm_request *request,
                                          pm_candidates *candidates);

#endif
