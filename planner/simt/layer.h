/* A transposed convolution in the terms of one simt kernel, before a tile is chosen. */
#ifndef PM_PLANNER_SIMT_LAYER_H
#define PM_PLANNER_SIMT_LAYER_H

#include "planner/simt/steps.h"

typedef struct pm_simt_form {
    portmem_dtype type;
    bool is_direct;    /* for the direct kernel, not the tiled one */
    bool reads_packed; /* the weights are as pm_simt_packing() lays them out */
} pm_simt_form;

/* The lower-case names of the kernels' constants. They follow from the filter and the layouts, and
 * not from batch or extents, unless the input is a single point. */
typedef struct pm_simt_layer {
    pm_simt_form form;
    int32_t fold;
    int32_t taps;
    int32_t lead;
    int32_t shifts;
    int32_t quad_rows;
    int32_t quad_columns;
    int32_t aligned_input;
    bool contiguous_rows;
    bool packed_weights;
    bool has_long_sums;
    int64_t positions; /* of the whole batch; for the direct kernel, runs of them */
    /* All but what depends on the tile and the slices, which is as for one of each. */
    simt_conv parameters;
} pm_simt_layer;

/* Whether no two taps share an output, so that the layer is one matrix product with its plain
 * weights. It does not depend on batch or extents. */
bool pm_simt_is_product(const conv_geometry *geometry);

/* The layout of packed and of prepared weights. That of a product keeps the order of plain ones. */
simt_pack pm_simt_packing(const conv_geometry *geometry);

bool pm_simt_is_point(const conv_geometry *geometry);

void pm_simt_layer_init(pm_simt_layer *layer, const conv_geometry *geometry, pm_simt_form form);

/* Whether some offset or position of the layer, with its finished parameters, may pass 31 bits. */
bool pm_simt_needs_wide_indices(const pm_simt_layer *layer);

/* A phase holds `fold` neighbouring outputs, and a position `run` neighbouring ones. */
simt_axis pm_simt_axis(const conv_axis *axis, int32_t fold, int32_t run);

#endif
