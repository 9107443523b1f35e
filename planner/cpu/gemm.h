/* The cpu engine's matrix products. */
#ifndef PM_PLANNER_CPU_GEMM_H
#define PM_PLANNER_CPU_GEMM_H

#include "planner/gemm.h"

portmem_status pm_cpu_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                                pm_candidates *candidates);

#endif
