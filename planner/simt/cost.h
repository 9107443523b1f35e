/* A model that ranks simt launches. Its unit is a multiprocessor's cycle, but its constants come
 * from instruction counts and published latencies, and not from measurement. */
#ifndef PM_PLANNER_SIMT_COST_H
#define PM_PLANNER_SIMT_COST_H

#include "planner/simt/shape.h"

/* These take a layer with its finished parameters. */
int64_t pm_simt_blocks(const pm_simt_layer *layer, const pm_simt_shape *shape);

/* At most this many: a tile may skip taps that meet only padding. */
double pm_simt_issued_multiply_adds(const pm_simt_layer *layer, const pm_simt_shape *shape);

double pm_simt_conv_cost(const pm_simt_layer *layer, const pm_simt_shape *shape,
                         const portmem_device_info *device);

/* Of a launch that only moves memory. */
double pm_simt_transfer_cost(double bytes, const portmem_device_info *device);

/* Cuts a step into launches that a watchdog allows, and that let progress show. */
void pm_simt_cut_launches(pm_step *step, double cost, int64_t blocks_per_sm,
                          const portmem_device_info *device);

#endif
