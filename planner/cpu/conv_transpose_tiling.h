/* Cuts a convolution into the cpu engine's tasks, and weighs the ways to do so. */
#ifndef PM_PLANNER_CPU_CONV_TRANSPOSE_TILING_H
#define PM_PLANNER_CPU_CONV_TRANSPOSE_TILING_H

#include "kernels/cpu/catalogue.h"

#include <portmem/device.h>

typedef struct pm_cpu_tiling {
    pm_cpu_block block;
    bool packs_locally;
    cpu_conv_transpose_parameters parameters;
    int64_t halo[AXES];
    int64_t column_taps; /* the most that a column has in one K block */
    int64_t tasks;
    int64_t local_bytes;
    double issued_multiply_adds;
    double cost; /* in cycles, roughly */
} pm_cpu_tiling;

/* Whether the microkernel can unroll all of the width's taps and phases. */
bool pm_cpu_can_fold(const conv_axis *width);

/* Whether panels had better hold phases of the width: where those are too many to fold, and the
 * output channels too few to reuse an input for, as in an inverse STFT. It depends on no extent.
 * Such a block packs its weights locally. */
bool pm_cpu_should_span_phases(const conv_geometry *geometry);

/* Whether tilings leave out the width's phases that have no tap, as they do where those are most.
 * An earlier step must then give all outputs the bias, which would overwrite a residual in place.
 */
bool pm_cpu_skips_gaps(const conv_geometry *geometry);

/* The cheapest tiling for a microkernel. False if none fits the device's local memory. */
bool pm_cpu_find_tiling(const conv_geometry *geometry, const pm_cpu_block *block,
                        bool packs_locally, const portmem_device_info *device,
                        pm_cpu_tiling *tiling);

/* How many slots cover a tile of this size. At least as many as the kernel lays. */
int64_t pm_cpu_count_slots(const pm_cpu_tiling *tiling, int64_t samples, const int64_t size[AXES]);

/* Sets `cost` and `issued_multiply_adds`. `live_taps` is each axis's taps that meet an input, for
 * one position on average. */
void pm_cpu_weigh_tiling(pm_cpu_tiling *tiling, const double live_taps[AXES], uint32_t cores);

#endif
