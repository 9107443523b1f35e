/* Plans transposed convolutions. */
#ifndef PM_PLANNER_CONV_TRANSPOSE_H
#define PM_PLANNER_CONV_TRANSPOSE_H

#include "kernels/conv_geometry.h"
#include "planner/schedule.h"

enum {
    PM_SLOT_CONV_INPUT = PM_SLOT_FIRST_OPERAND,
    PM_SLOT_CONV_WEIGHT, /* plain or prepared, as the problem says */
    PM_SLOT_CONV_BIAS,
    PM_SLOT_CONV_OUTPUT,
    PM_SLOT_CONV_PLAIN_WEIGHT /* the `prepare` step reads this, and writes PM_SLOT_CONV_WEIGHT */
};

/* A checked description. One of lower rank has outer axes of size 1. */
typedef struct pm_conv_problem {
    conv_geometry geometry;
    int spatial_rank;
    portmem_dtype type;
    /* If set, the layout of the prepared weights must not depend on batch, extents, activation or
     * workspace limit. */
    bool has_prepared_weights;
    bool has_channels_last_output; /* as described; the strides of a 1x1 grid would not tell */
} pm_conv_problem;

/* Gives at least one candidate, or fails. An empty batch has steps of no blocks. */
portmem_status pm_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                      pm_candidates *candidates);

/* The same result from less work. Taps that reach no output are dropped, unless `keep_taps`. On an
 * axis with one input, each output becomes a phase of its own, so that no tap meets padding. */
conv_geometry pm_conv_simplify(const conv_geometry *geometry, bool keep_taps);

/* The multiply-adds whose input and output both exist. */
double pm_conv_multiply_adds(const conv_geometry *geometry);

/* The pairs of an input and a tap, along one axis, that reach an output. */
double pm_conv_axis_pairs(const conv_axis *axis);

#endif
