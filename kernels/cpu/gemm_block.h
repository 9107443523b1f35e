/* The register block as a plain matrix product: BLOCK_SLOTS rows of A, which are read where they
 * lie unless STAGES_A, by BLOCK_CHANNELS vectors of a panel of B. */
#ifndef PM_KERNELS_CPU_GEMM_BLOCK_H
#define PM_KERNELS_CPU_GEMM_BLOCK_H

#define ALONG_CHANNELS 1
#define FOLD_TAPS 1
#define FOLD_PHASES 1
#define FOLD_DILATION 1
#define FOLD_PADDING 0
#if !STAGES_A
#define INPUTS GLOBAL
#endif

#include "kernels/cpu/register_block.h"

#endif
