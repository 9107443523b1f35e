/* What the cpu engine asks of a device, and may use of it. */
#ifndef PM_PLANNER_CPU_LIMITS_H
#define PM_PLANNER_CPU_LIMITS_H

#include "base/arithmetic.h"
#include "planner/schedule.h"

/* PoCL compiles a kernel again for a larger grid, which would be inside a run. */
#define PM_CPU_MAX_LAUNCH_BLOCKS 65000

static inline portmem_status pm_cpu_require_device(const portmem_device_info *device) {
    if (device->backend != PORTMEM_BACKEND_OPENCL || device->kind != PORTMEM_DEVICE_CPU)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the cpu engine needs an OpenCL CPU device, which %s is not", device->name);
    return PORTMEM_OK;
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
