/* Packed weights, as kernels/cpu/prepare_parameters.h describes them. */
#ifndef PM_PLANNER_CPU_CONV_WEIGHTS_H
#define PM_PLANNER_CPU_CONV_WEIGHTS_H

#include "planner/problem/conv.h"

/* Strides count elements. Neighbouring input channels lie `lanes` apart. */
typedef struct pm_cpu_weights {
    int32_t lanes;      /* 1 where the output channels would leave half of a vector idle */
    int64_t tap_stride; /* multiplies an offset within a plain filter */
    int64_t vector_stride;
    int64_t group_stride;
    uint64_t bytes;
    pm_step packing; /* for pm_conv_add_packing() */
} pm_cpu_weights;

/* Whether a `conv` has groups as its lanes: where they fill far more of a vector than channels. */
bool pm_cpu_runs_across_groups(const conv_geometry *geometry, int32_t lanes);

/* For a `conv` or a `conv_transpose`. It depends on neither extents nor layouts. Pairs need an even
 * count of input channels. */
pm_cpu_weights pm_cpu_lay_out_weights(const pm_conv_problem *problem, bool in_pairs,
                                      const portmem_device_info *device);

/* Whether a schedule takes prepared weights of this layout. */
bool pm_cpu_reads_prepared(const pm_schedule *schedule, const pm_cpu_weights *weights);

/* A packing that leaves the weights in their plain order. */
pm_cpu_weights pm_cpu_copy_weights(const pm_conv_problem *problem,
                                   const portmem_device_info *device);

#endif
