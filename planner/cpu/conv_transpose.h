/* The cpu engine's transposed convolution. */
#ifndef PM_PLANNER_CPU_CONV_TRANSPOSE_H
#define PM_PLANNER_CPU_CONV_TRANSPOSE_H

#include "planner/conv_transpose.h"

/* Adds a candidate for each register block, with and without packed weights. */
portmem_status pm_cpu_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                          pm_candidates *candidates);

#endif
