/* The microkernel as a plain GEMM: BLOCK_SLOTS rows of A, which are read where they
 * lie unless STAGES_A, by BLOCK_CHANNELS vectors of a panel of B. */
#ifndef PM_KERNELS_CPU_GEMM_MICROKERNEL_H
#define PM_KERNELS_CPU_GEMM_MICROKERNEL_H

#include "kernels/element.h"

#define ALONG_CHANNELS 1
#define FOLD_TAPS 1
#define FOLD_PHASES 1
#define FOLD_DILATION 1
#define FOLD_PADDING 0
#define POSITION_FLOATS 1
/* 16-bit rows of A are staged in local memory first. */
#if !STAGES_A && !IS_HALF
#define INPUTS GLOBAL
#endif

#include "kernels/cpu/microkernel.h"

#endif
