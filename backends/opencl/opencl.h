/* What the files of the OpenCL backend share. */
#ifndef PM_BACKENDS_OPENCL_OPENCL_H
#define PM_BACKENDS_OPENCL_OPENCL_H

#include "backends/opencl/loader.h"

#include <pthread.h>

/* What the backend must know of a device's driver, beyond the limits that the planner sees. */
typedef struct pm_opencl_driver {
    cl_platform_id platform;
    char compiler[1024]; /* names the platform, the device and their versions, for the disk cache */
    bool has_compiler;
    bool is_pocl;
    bool tells_free_memory; /* AMD's extension */
    bool tells_spills;      /* Intel's extension */
} pm_opencl_driver;

typedef struct pm_opencl_device {
    pm_device base;
    pm_opencl_driver driver;
    cl_command_queue own_queue; /* for the backend's own short commands, never the caller's work */
    pthread_mutex_t host_lock;  /* guards the two lists */
    struct pm_opencl_host_range *read_only_wraps;
    struct pm_opencl_host_range *pinned;
} pm_opencl_device;

static inline pm_opencl_device *pm_opencl_device_of(const pm_device *device) {
    return (pm_opencl_device *)device;
}

static inline cl_mem pm_opencl_memory(pm_memory memory) {
    return (cl_mem)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
}

/* limits.c: fills all but the device's `id`. */
portmem_status pm_opencl_read_limits(cl_device_id device, portmem_device_info *info,
                                     pm_opencl_driver *driver);
bool pm_opencl_is_pocl(cl_platform_id platform);

/* architectures.c: where the architecture is not known, it stays or is "". */
void pm_opencl_architecture_from_name(portmem_device_info *info);
const char *pm_opencl_intel_architecture(uint32_t ip_version);
const char *pm_opencl_host_architecture(void); /* of the processor that runs this */

/* errors.c: adds to the thread's message the folder that PoCL must be able to write to. */
void pm_opencl_advise_on_pocl_cache(void);

/* devices.c */
portmem_status pm_opencl_count(uint32_t *count);
portmem_status pm_opencl_describe(uint32_t index, portmem_device_info *info);
portmem_status pm_opencl_open(uint32_t index, const pm_logger *logger, pm_device **device);
portmem_status pm_opencl_adopt(void *native_context, void *native_device, const pm_logger *logger,
                               pm_device **device);
void pm_opencl_close(pm_device *device);

/* host_memory.c */
extern const pm_host_memory pm_opencl_host_memory;
/* Ends one handle's use of any memory object. False while other handles share it. */
bool pm_opencl_is_last_use(pm_device *device, cl_mem memory);
portmem_status pm_opencl_host_allocate(pm_device *device, uint64_t bytes, void **pointer);
void pm_opencl_host_release(pm_device *device, void *pointer);

/* programs.c */
portmem_status pm_opencl_compiler_check(pm_device *device);
/* Builds from the disk cache, or else from source. The caller releases the program. */
portmem_status pm_opencl_build(pm_device *device, const pm_kernel_variant *variant,
                               cl_program *program);

/* kernels.c */
portmem_status pm_opencl_compile(pm_device *device, const pm_kernel_variant *variant,
                                 pm_kernel **kernel);
void pm_opencl_kernel_destroy(pm_device *device, pm_kernel *kernel);
portmem_status pm_opencl_launch(pm_device *device, pm_stream *stream, pm_kernel *kernel,
                                const pm_launch *launch);

extern const pm_backend pm_opencl_backend;

#endif
