/* What the files of the OpenCL backend share. */
#ifndef PM_BACKENDS_OPENCL_OPENCL_H
#define PM_BACKENDS_OPENCL_OPENCL_H

#include "backends/backend.h"

#include <CL/cl.h>

/* Turns a driver's code into a status and a message. */
portmem_status pm_opencl_check(cl_int code, const char *call);

static inline cl_mem pm_opencl_memory(pm_memory memory) {
    return (cl_mem)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
}

/* devices.c */
portmem_status pm_opencl_count(uint32_t *count);
portmem_status pm_opencl_describe(uint32_t index, portmem_device_info *info);
portmem_status pm_opencl_open(uint32_t index, const pm_logger *logger, pm_device **device);
portmem_status pm_opencl_adopt(void *native_context, void *native_device, const pm_logger *logger,
                               pm_device **device);
void pm_opencl_close(pm_device *device);

/* host_memory.c */
extern const pm_host_memory pm_opencl_host_memory;

/* kernels.c */
portmem_status pm_opencl_compile(pm_device *device, const pm_kernel_variant *variant,
                                 pm_kernel **kernel);
void pm_opencl_kernel_destroy(pm_device *device, pm_kernel *kernel);
portmem_status pm_opencl_launch(pm_device *device, pm_stream *stream, pm_kernel *kernel,
                                const pm_launch *launch);

extern const pm_backend pm_opencl_backend;

#endif
