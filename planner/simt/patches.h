/* A convolution or a gradient in the terms of patch_parameters.h, before a kernel is chosen. */
#ifndef PM_PLANNER_SIMT_PATCHES_H
#define PM_PLANNER_SIMT_PATCHES_H

#include "kernels/simt/patch_parameters.h"
#include "planner/simt/steps.h"

typedef enum pm_patch_kind {
    PM_PATCHES_CONV,
    PM_PATCHES_WEIGHT_GRADIENT,
    PM_PATCHES_BIAS_GRADIENT
} pm_patch_kind;

/* How a tensor is best read. */
typedef struct pm_patch_source {
    bool along_depth; /* neighbours in memory follow the depth, and not the rows or columns */
    int32_t width;    /* 4 if they come in whole quads, else 1 */
    int64_t position_stride;
} pm_patch_source;

typedef struct pm_patch_product {
    pm_patch_kind kind;
    portmem_dtype type;
    pm_patch_source image;
    pm_patch_source factor;
    bool writes_columns;         /* neighbours in the output are columns, and not rows */
    bool has_interleaved_groups; /* and so thin that lanes had better follow them */
    bool is_wide;                /* 32 bits do not hold its indices or its keys */
    double elements;             /* of the image and the factor */
    /* All but what depends on the tile and the slices. */
    simt_patches parameters;
} pm_patch_product;

/* The layout of a convolution's packed and prepared weights: (groups, terms, pitch). */
simt_pack pm_patches_packing(const conv_geometry *conv);

/* Whether its terms are read channel first, and so not in the order of plain weights. */
bool pm_patches_run_along_channels(const conv_geometry *conv);

/* `conv` is a strided convolution, as in planner/conv.h. For the gradients it is the adjoint of the
 * layer, and the bias belongs to its input. */
pm_patch_product pm_patches_of_conv(const conv_geometry *conv, portmem_dtype type, bool is_packed);
pm_patch_product pm_patches_of_weight_gradient(const conv_geometry *conv, portmem_dtype type);
pm_patch_product pm_patches_of_bias_gradient(const conv_geometry *conv, portmem_dtype type);

#endif
