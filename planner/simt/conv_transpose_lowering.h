/* A transposed convolution lowered to one simt kernel, before a tile is chosen. */
#ifndef PM_PLANNER_SIMT_CONV_TRANSPOSE_LOWERING_H
#define PM_PLANNER_SIMT_CONV_TRANSPOSE_LOWERING_H

#include "planner/simt/steps.h"

typedef struct pm_simt_form {
    portmem_dtype type;
    bool is_direct;            /* for the direct kernel, not the tiled one */
    bool reads_packed;         /* the weights are as pm_simt_packing() lays them out */
    int32_t run;               /* the positions of a thread of the direct kernel; otherwise 1 */
    int32_t most_outer_phases; /* of such a thread */
} pm_simt_form;

/* The lower-case names of the kernels' constants. They follow from the filter and the layouts, and
 * not from batch or extents, unless the input is a single point. */
typedef struct pm_simt_lowered {
    pm_simt_form form;
    int32_t fold;
    int32_t taps;
    int32_t lead;
    int32_t shifts;
    int32_t outer_phases;
    int32_t quad_rows;
    int32_t quad_columns;
    int32_t aligned_input;
    bool contiguous_rows;
    bool packed_weights;
    bool has_long_k;
    int64_t positions; /* of the whole batch; for the direct kernel, runs of them */
    /* All but what depends on the tile and the splits, which is as for one of each. */
    simt_conv_transpose_parameters parameters;
} pm_simt_lowered;

/* Whether no two taps share an output, so that the convolution is one GEMM with its plain
 * weights. It does not depend on batch or extents. */
bool pm_simt_is_gemm(const conv_geometry *geometry);

/* The layout of packed and of prepared weights. That of a plain GEMM keeps the order of plain ones.
 */
simt_pack pm_simt_packing(const conv_geometry *geometry);

void pm_simt_lower(pm_simt_lowered *lowered, const conv_geometry *geometry, pm_simt_form form);

/* Whether some offset or position of the convolution, with its finished parameters, may pass 31
 * bits. */
bool pm_simt_needs_wide_indices(const pm_simt_lowered *lowered);

#endif
