/* What the planner tells the simt engine's matrix products. */
#ifndef PM_KERNELS_SIMT_GEMM_PARAMETERS_H
#define PM_KERNELS_SIMT_GEMM_PARAMETERS_H

#include "kernels/gemm_geometry.h"

typedef struct simt_gemm_parameters {
    gemm_geometry geometry;
    i32 part_depth; /* the terms that a thread sums from zero, in one go */
    i32 is_b_along_k;
} simt_gemm_parameters;

/* The loads of B that a thread of the vector kernel has in flight. */
#define SIMT_GEMM_VECTOR_LOADS 8

#endif
