/* The sizes that one simt kernel is compiled with, and what they take of a device. */
#ifndef PM_PLANNER_SIMT_CONV_TRANSPOSE_SHAPE_H
#define PM_PLANNER_SIMT_CONV_TRANSPOSE_SHAPE_H

#include "kernels/simt/catalogue.h"
#include "planner/schedule.h"
#include "planner/simt/conv_transpose_lowering.h"

typedef struct pm_simt_shape {
    pm_gpu_block block;
    int32_t thread_m; /* of a thread */
    int32_t thread_n;
    int32_t tile_m; /* of a block; for the direct kernel, runs */
    int32_t tile_n;
    int32_t tile_k;          /* input channels in a step */
    int32_t staged_channels; /* of the direct kernel */
    int32_t team;            /* its threads that share a run, and the channels of a step */
    int32_t row_threads;     /* of the tiled kernel, which fetch one row together */
    int32_t input_fetches;   /* elements, of a thread in a step */
    int32_t weight_fetches;
    bool stores_by_lanes; /* the direct kernel has conv_transpose_rows.h */
} pm_simt_shape;

/* Both are false if the shape does not fit the device. */
bool pm_simt_tiled_shape(const pm_simt_lowered *lowered, const pm_simt_tile *tile,
                         const portmem_device_info *device, pm_simt_shape *shape);
bool pm_simt_direct_shape(const pm_simt_lowered *lowered, int32_t threads, int32_t team,
                          const portmem_device_info *device, pm_simt_shape *shape);

/* Gives a step the kernel's constants and resources, once the convolution's parameters are
 * finished. Returns its occupancy, or -1. */
double pm_simt_shape_apply(const pm_simt_shape *shape, const pm_simt_lowered *lowered,
                           const portmem_device_info *device, pm_step *step);

#endif
