/* What the cpu engine may use of a device. */
#ifndef PM_PLANNER_CPU_LIMITS_H
#define PM_PLANNER_CPU_LIMITS_H

#include "base/arithmetic.h"
#include "kernels/cpu/catalogue.h"
#include "planner/schedule.h"

#include <string.h>

/* PoCL compiles a kernel again for a larger grid, which would be inside a run. */
#define PM_CPU_MAX_LAUNCH_BLOCKS 65000

/* The lanes of the device's vector, in the type that `type` is summed in. */
static inline int32_t pm_cpu_type_lanes(const portmem_device_info *device, portmem_dtype type) {
    return pm_cpu_lanes(device->vector_width) * (int32_t)sizeof(float) / pm_dtype_acc_bytes(type);
}

/* Whether the processor multiplies pairs of this type itself: see kernels/cpu/pairs.h. */
static inline bool pm_cpu_has_dot(const portmem_device_info *device, portmem_dtype type) {
    return type == PORTMEM_DTYPE_BF16 && strcmp(device->architecture, "zen4") == 0;
}

/* CPU drivers report a cache's size as local memory, and some that of a cache that cores share. */
static inline int64_t pm_cpu_local_bytes(const portmem_device_info *device) {
    return device->shared_bytes_per_block < PM_MIB(1) ? (int64_t)device->shared_bytes_per_block
                                                      : (int64_t)PM_MIB(1);
}

/* Part of that cache is left to the output. */
static inline int64_t pm_cpu_usable_local_bytes(const portmem_device_info *device) {
    int64_t bytes = pm_cpu_local_bytes(device);
    return pm_max(pm_min(bytes, (int64_t)PM_KIB(128)), bytes * 5 / 8);
}

#endif
