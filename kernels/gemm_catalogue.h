/* The kernels of matrix products. Unless noted, they take A, B, C, the bias and D. */
#ifndef PM_KERNELS_GEMM_CATALOGUE_H
#define PM_KERNELS_GEMM_CATALOGUE_H

#include "kernels/kernel.h"

extern const pm_program pm_gemm_finish_program;   /* sums, C, bias, D */
extern const pm_program pm_cpu_gemm_pack_program; /* B, workspace */
extern const pm_program pm_cpu_gemm_blocks_program;
extern const pm_program pm_cpu_gemm_vector_program;
extern const pm_program pm_simt_gemm_tiled_program;
extern const pm_program pm_simt_gemm_vector_program;

/* A block's sums, and a thread's. */
typedef struct pm_simt_gemm_tile {
    int32_t rows;
    int32_t columns;
    int32_t thread_rows;
    int32_t thread_columns;
    int32_t depth; /* of a step, unless shared memory is short */
    /* Caps under which the kernel does not spill; 0 where there is none. */
    int32_t f32_registers;
    int32_t f64_registers;
} pm_simt_gemm_tile;

#define PM_SIMT_GEMM_TILE_COUNT 4
extern const pm_simt_gemm_tile pm_simt_gemm_tiles[PM_SIMT_GEMM_TILE_COUNT];

#endif
