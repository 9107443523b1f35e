/* What the planner tells the cpu engine's matrix products. */
#ifndef PM_KERNELS_CPU_GEMM_PARAMETERS_H
#define PM_KERNELS_CPU_GEMM_PARAMETERS_H

#include "kernels/gemm_geometry.h"

typedef struct cpu_gemm_parameters {
    gemm_geometry geometry;
    i32 chunk_depth;      /* the terms that are summed from zero, in one go */
    i32 chunks_per_store; /* above 1, all of the tile's totals wait in local memory */
    i32 is_b_along_k;     /* the terms of B's columns are neighbours */
    i32 prefetches_b;
    /* Where each part of local memory starts, in bytes from its first cache line. B's is first. */
    i32 totals_at;
    i32 a_at;
} cpu_gemm_parameters;

#define CPU_GEMM_LINE_BYTES 64

/* Where A is staged, this many strips of the register block are at once. */
#define CPU_GEMM_STAGED_STRIPS 8

#endif
