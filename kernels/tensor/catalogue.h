/* The tensor kernels, and the tiles that they are compiled with. */
#ifndef PM_KERNELS_TENSOR_CATALOGUE_H
#define PM_KERNELS_TENSOR_CATALOGUE_H

#include "kernels/kernel.h"

/* The last operand of these three is the workspace of their slices. */
extern const pm_program pm_tensor_gemm;            /* A, B, C, bias, D */
extern const pm_program pm_tensor_conv;            /* input, weight, bias, output */
extern const pm_program pm_tensor_weight_gradient; /* input, output's gradient, weight's gradient */
extern const pm_program pm_tensor_pack_weights;    /* plain, packed */
extern const pm_program pm_tensor_add_slices;      /* workspace */

/* A block's sums, and a warp's. A width is columns times folds. */
typedef struct pm_tensor_tile {
    int32_t rows;
    int32_t width;
    int32_t warp_rows;
    int32_t warp_width;
    /* The widths of the problems that it is offered for. */
    int64_t least_width;
    int64_t most_width;
} pm_tensor_tile;

#define PM_TENSOR_TILE_COUNT 8
extern const pm_tensor_tile pm_tensor_tiles[PM_TENSOR_TILE_COUNT];

#endif
