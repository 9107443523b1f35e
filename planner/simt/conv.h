/* Plans strided convolutions for the simt engine. */
#ifndef PM_PLANNER_SIMT_CONV_H
#define PM_PLANNER_SIMT_CONV_H

#include "planner/conv.h"

/* Adds candidates; none if no tile fits the device. */
void pm_simt_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                       pm_candidates *candidates);

#endif
