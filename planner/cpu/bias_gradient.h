/* Plans the gradient for a bias on a CPU. */
#ifndef PM_PLANNER_CPU_BIAS_GRADIENT_H
#define PM_PLANNER_CPU_BIAS_GRADIENT_H

#include "planner/conv_gradients.h"

/* Appends one or two steps. They run after the others, and use the same workspace. */
void pm_cpu_add_bias_gradient(const pm_conv_problem *problem, const pm_request *request,
                              int32_t lanes, pm_schedule *schedule);

#endif
