/* Plans the gradients for weights and bias on the simt engine. */
#ifndef PM_PLANNER_SIMT_CONV_GRADIENTS_H
#define PM_PLANNER_SIMT_CONV_GRADIENTS_H

#include "planner/conv_gradients.h"

/* Adds candidates; none if no tile fits the device. */
void pm_simt_plan_conv_gradients(const pm_conv_problem *problem, const pm_request *request,
                                 pm_candidates *candidates);

/* Appends the bias's one or two steps to a schedule of any GPU engine, with blocks of at most
 * `most_threads`. They use the workspace from its start, since the weights' steps are done with it.
 * False if they do not fit the device. */
bool pm_simt_add_bias_gradient(pm_schedule *schedule, const pm_conv_problem *problem,
                               const pm_request *request, int32_t most_threads);

#endif
