/* The kernels of matrix products. All but `finish` take A, B, C, the bias and D. */
#ifndef PM_KERNELS_GEMM_CATALOGUE_H
#define PM_KERNELS_GEMM_CATALOGUE_H

#include "kernels/kernel.h"

extern const pm_program pm_gemm_finish_program; /* sums, C, bias, D */
extern const pm_program pm_cpu_gemm_blocks_program;
extern const pm_program pm_cpu_gemm_vector_program;

#endif
