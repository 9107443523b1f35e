/* The work of a transposed convolution's main step, in the unit of cost.h. */
#ifndef PM_PLANNER_SIMT_CONV_TRANSPOSE_COST_H
#define PM_PLANNER_SIMT_CONV_TRANSPOSE_COST_H

#include "planner/simt/cost.h"
#include "planner/simt/shape.h"

/* These take a layer with its finished parameters. */
int64_t pm_simt_blocks(const pm_simt_layer *layer, const pm_simt_shape *shape);

/* At most this many: a tile may skip taps that meet only padding. */
double pm_simt_issued_multiply_adds(const pm_simt_layer *layer, const pm_simt_shape *shape);

double pm_simt_conv_cost(const pm_simt_layer *layer, const pm_simt_shape *shape,
                         const portmem_device_info *device);

#endif
