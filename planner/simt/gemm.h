/* The simt engine's matrix products. */
#ifndef PM_PLANNER_SIMT_GEMM_H
#define PM_PLANNER_SIMT_GEMM_H

#include "planner/gemm.h"

void pm_simt_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                       pm_candidates *candidates);

#endif
