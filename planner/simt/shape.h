/* The sizes that one simt kernel is compiled with, and what they take of a device. */
#ifndef PM_PLANNER_SIMT_SHAPE_H
#define PM_PLANNER_SIMT_SHAPE_H

#include "kernels/simt/catalogue.h"
#include "planner/schedule.h"
#include "planner/simt/layer.h"

typedef struct pm_simt_shape {
    pm_simt_block block;
    int32_t rows; /* of a thread */
    int32_t columns;
    int32_t tile_rows; /* of a block; for the direct kernel, runs */
    int32_t tile_columns;
    int32_t depth;           /* input channels in a step */
    int32_t staged_channels; /* of the direct kernel */
    int32_t input_fetches;   /* elements, of a thread in a step */
    int32_t weight_fetches;
} pm_simt_shape;

/* Both are false if the shape does not fit the device. */
bool pm_simt_tiled_shape(const pm_simt_layer *layer, const pm_simt_tile *tile,
                         const portmem_device_info *device, pm_simt_shape *shape);
bool pm_simt_direct_shape(const pm_simt_layer *layer, int32_t threads,
                          const portmem_device_info *device, pm_simt_shape *shape);

/* Gives a step the kernel's constants and resources, once the layer's parameters are finished.
 * Returns its occupancy, or -1. */
double pm_simt_shape_apply(const pm_simt_shape *shape, const pm_simt_layer *layer,
                           const portmem_device_info *device, pm_step *step);

#endif
