/* A transposed or strided convolution in the terms of kernels/tensor/tensor_conv.cu, before a tile
 * is chosen. */
#ifndef PM_PLANNER_TENSOR_LAYER_H
#define PM_PLANNER_TENSOR_LAYER_H

#include "planner/conv_transpose.h"
#include "planner/tensor/product.h"

typedef struct pm_tensor_layer {
    pm_tensor_product product; /* without its device and its workspace */
    tensor_conv_parameters parameters;
    bool pairs_folds;
    bool needs_wide_indices;
} pm_tensor_layer;

void pm_tensor_layer_init(pm_tensor_layer *layer, const pm_conv_problem *problem,
                          bool is_transposed, bool reads_packed);

/* The layout of packed and of prepared weights. */
tensor_pack_parameters pm_tensor_packing(const pm_conv_problem *problem, bool is_transposed);

/* Nothing steps along a dimension of size 1, so its stride must not spoil alignment. */
conv_geometry pm_tensor_without_idle_strides(const conv_geometry *geometry);

/* Whether each chunk of the input's channels, or of its positions, is contiguous and aligned. */
bool pm_tensor_has_channel_chunks(const conv_geometry *geometry, portmem_dtype type);
bool pm_tensor_has_position_chunks(const conv_geometry *geometry, portmem_dtype type);

/* Of the input, the output and the weights. */
double pm_tensor_layer_bytes(const pm_conv_problem *problem);

#endif
