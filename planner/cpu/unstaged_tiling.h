/* Cuts the work of kernels/cpu/unstaged_parameters.h into tiles, K blocks and tasks. */
#ifndef PM_PLANNER_CPU_UNSTAGED_TILING_H
#define PM_PLANNER_CPU_UNSTAGED_TILING_H

#include "kernels/cpu/catalogue.h"
#include "kernels/cpu/unstaged_parameters.h"

#include <portmem/device.h>

typedef struct pm_unstaged_tiling {
    cpu_unstaged_parameters parameters;
    pm_cpu_block block; /* unless `along_channels`, its vectors run along K */
    int32_t step_channels;
    bool uses_dot;
    int32_t groups;
    double pairs[AXES]; /* of an output and a tap that meet an input */
    /* The rest, and the parameters' tiles, K blocks and places, follow from the search. */
    int64_t tasks;
    int64_t local_bytes;
    double issued_multiply_adds;
    double cost; /* in cycles, roughly */
} pm_unstaged_tiling;

/* The arithmetic's time, over that of the same in f32. */
double pm_unstaged_arithmetic_share(const pm_unstaged_tiling *tiling);

/* Finds the cheapest tiling that it can. False if none fits, whatever the batch and extents. */
bool pm_unstaged_find_tiling(pm_unstaged_tiling *tiling, const portmem_device_info *device);

#endif
