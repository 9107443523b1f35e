/* The simt kernels, and the tiles that they are compiled with. */
#ifndef PM_KERNELS_SIMT_CATALOGUE_H
#define PM_KERNELS_SIMT_CATALOGUE_H

#include "kernels/kernel.h"

extern const pm_program pm_simt_conv_transpose_tiled, pm_simt_conv_transpose_direct,
    pm_simt_im2col_tiled, pm_simt_conv_direct, pm_simt_wgrad_direct, pm_simt_pack_weights,
    pm_simt_gemm_tiled, pm_simt_gemm_vector, pm_simt_elementwise, pm_simt_reduction;

/* A block's accumulators, and a thread's. N counts each fold of a column. */
typedef struct pm_simt_tile {
    int32_t m;
    int32_t n;
    int32_t thread_m;
    int32_t thread_n;
    /* Caps under which the kernel does not spill; 0 where there is none. */
    int32_t f32_registers;
    int32_t f64_registers;
    /* The range of N that it is offered for. */
    int32_t least_n;
    int32_t most_n;
} pm_simt_tile;

/* Of those registers, the ones for a step on its way to shared memory, and one for each of its
 * turns. */
#define PM_SIMT_FETCH_REGISTERS 25

/* Every problem has a kernel with no more threads than this. */
#define PM_SIMT_MIN_THREADS 64

#define PM_SIMT_CONV_TRANSPOSE_TILE_COUNT 5
extern const pm_simt_tile pm_simt_conv_transpose_tiles[PM_SIMT_CONV_TRANSPOSE_TILE_COUNT];

#define PM_SIMT_IM2COL_TILE_COUNT 7
extern const pm_simt_tile pm_simt_im2col_tiles[PM_SIMT_IM2COL_TILE_COUNT];

/* A block's accumulators, and a thread's. */
typedef struct pm_simt_gemm_tile {
    int32_t m;
    int32_t n;
    int32_t thread_m;
    int32_t thread_n;
    int32_t k; /* of a step, unless shared memory is short */
    /* Caps under which the kernel does not spill; 0 where there is none. */
    int32_t f32_registers;
    int32_t f64_registers;
} pm_simt_gemm_tile;

#define PM_SIMT_GEMM_TILE_COUNT 4
extern const pm_simt_gemm_tile pm_simt_gemm_tiles[PM_SIMT_GEMM_TILE_COUNT];

/* A thread of the direct transposed convolution has this many rows, or in a depthwise layer perhaps
 * twice as many, and up to this many columns. */
#define PM_SIMT_RUN 4
#define PM_SIMT_MAX_RUN_COLUMNS 8
/* Its registers, besides those for accumulators, inputs and weights. */
#define PM_SIMT_RUN_REGISTERS 56

#endif
