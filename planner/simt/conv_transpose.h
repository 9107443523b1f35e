/* Plans transposed convolutions for the simt engine. */
#ifndef PM_PLANNER_SIMT_CONV_TRANSPOSE_H
#define PM_PLANNER_SIMT_CONV_TRANSPOSE_H

#include "planner/conv_transpose.h"

/* Adds a candidate for each tile that suits the layer and fits the device. */
void pm_simt_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                 pm_candidates *candidates);

#endif
