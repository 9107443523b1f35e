/* The simt kernels, and the tiles that they are compiled with. */
#ifndef PM_KERNELS_SIMT_CATALOGUE_H
#define PM_KERNELS_SIMT_CATALOGUE_H

#include "kernels/kernel.h"

/* The operands of both convolutions are input, weight, bias and output. */
extern const pm_program pm_simt_conv_tiled;
extern const pm_program pm_simt_conv_direct;
extern const pm_program pm_simt_pack_weights;  /* plain, packed */
extern const pm_program pm_simt_reduce_slices; /* partial sums, bias, output */

/* Their operands are image, factor, bias and output: see patch_parameters.h. */
extern const pm_program pm_simt_patches_tiled;
extern const pm_program pm_simt_patches_conv;
extern const pm_program pm_simt_patches_gradient;

/* A block's sums, and a thread's. A width is columns times the outputs that are folded. */
typedef struct pm_simt_tile {
    int32_t rows;
    int32_t width;
    int32_t thread_rows;
    int32_t thread_width;
    /* Caps under which the kernel does not spill; 0 where there is none. */
    int32_t f32_registers;
    int32_t f64_registers;
    /* The widths of the layers that it is offered for. */
    int32_t least_layer_width;
    int32_t most_layer_width;
} pm_simt_tile;

/* Of those registers, the ones for a step on its way to shared memory, and one for each shift. */
#define PM_SIMT_FETCH_REGISTERS 25

/* Every layer has a kernel with no more threads than this. */
#define PM_SIMT_MIN_THREADS 64

#define PM_SIMT_TILE_COUNT 5
extern const pm_simt_tile pm_simt_tiles[PM_SIMT_TILE_COUNT];

#define PM_SIMT_PATCH_TILE_COUNT 7
extern const pm_simt_tile pm_simt_patch_tiles[PM_SIMT_PATCH_TILE_COUNT];

/* The direct kernel's register block has this many rows, and up to this many columns. */
#define PM_SIMT_RUN 4
#define PM_SIMT_MAX_RUN_COLUMNS 8
/* Its registers, besides those for sums, inputs and weights. */
#define PM_SIMT_RUN_REGISTERS 56

#endif
