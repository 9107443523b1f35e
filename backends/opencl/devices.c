/* Finds OpenCL devices, reads their limits, and opens them. */
#include "backends/opencl/opencl.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PLATFORMS 16
#define MAX_DEVICES 64

static cl_device_id devices[MAX_DEVICES];
static cl_uint device_count;
static cl_uint platform_count;

/* One broken driver must not hide another's devices, so its failure counts only if there is none.
 */
static portmem_status list_devices(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_int code = clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    const char *call = "clGetPlatformIDs";
    cl_int failure = code == CL_PLATFORM_NOT_FOUND_KHR ? CL_SUCCESS : code;
    if (code != CL_SUCCESS)
        platform_count = 0;
    for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS && device_count < MAX_DEVICES;
         i++) {
        cl_uint room = MAX_DEVICES - device_count, found = 0;
        call = "clGetDeviceIDs";
        code =
            clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, devices + device_count, &found);
        if (code == CL_SUCCESS)
            device_count += found < room ? found : room;
        else if (code != CL_DEVICE_NOT_FOUND)
            failure = code;
    }
    if (device_count > 0)
        return PORTMEM_OK;
    if (pm_opencl_check(failure, call) != PORTMEM_OK)
        return PORTMEM_ERROR_NO_DEVICE;
    return PM_FAIL(PORTMEM_ERROR_NO_DEVICE,
                   "%s: install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to run on "
                   "the CPU",
                   platform_count ? "no OpenCL driver has a device" : "no OpenCL driver found");
}

portmem_status pm_opencl_count(uint32_t *count) {
    /* Some drivers start up in their first call, which is then not thread-safe. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    portmem_status status = device_count > 0 ? PORTMEM_OK : list_devices();
    *count = device_count;
    pthread_mutex_unlock(&lock);
    return status;
}

/* Reads a device's properties, and keeps the first failure, which must not pass for a limit. */
typedef struct reader {
    cl_device_id device;
    portmem_status status;
} reader;

/* False also for a property that the driver does not know. */
static bool query(reader *r, cl_device_info property, size_t size, void *value, size_t *needed) {
    if (r->status != PORTMEM_OK)
        return false;
    cl_int code = clGetDeviceInfo(r->device, property, size, value, needed);
    if (code != CL_INVALID_VALUE)
        r->status = pm_opencl_check(code, "clGetDeviceInfo");
    return code == CL_SUCCESS;
}

/* Any unsigned property, or 0. Reading a narrower one this way relies on little-endian hosts. */
static uint64_t number(reader *r, cl_device_info property) {
    uint64_t value = 0;
    return query(r, property, sizeof value, &value, NULL) ? value : 0;
}

/* The caller frees it. NULL on failure. */
static char *text(reader *r, cl_device_info property) {
    size_t size = 0;
    if (!query(r, property, 0, NULL, &size))
        return NULL;
    char *value = calloc(size + 1, 1);
    if (value)
        query(r, property, size, value, NULL);
    else
        r->status = PM_NO_HOST_MEMORY("a device's description");
    return value;
}

static void copy_text(reader *r, cl_device_info property, char *out, size_t size) {
    char *value = text(r, property);
    snprintf(out, size, "%s", value ? value : "unknown");
    free(value);
}

static void read_nvidia_limits(reader *r, portmem_device_info *info) {
    info->capability_major = (uint32_t)number(r, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    info->capability_minor = (uint32_t)number(r, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV);
    info->registers_per_block = (uint32_t)number(r, CL_DEVICE_REGISTERS_PER_BLOCK_NV);
    info->warp_size = (uint32_t)number(r, CL_DEVICE_WARP_SIZE_NV);
    info->has_watchdog = number(r, CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV) != 0;
}

static portmem_status read_limits(cl_device_id device, portmem_device_info *info) {
    reader *r = &(reader){device, PORTMEM_OK};
    cl_device_type type = number(r, CL_DEVICE_TYPE);
    portmem_device_kind kind = type & CL_DEVICE_TYPE_GPU   ? PORTMEM_DEVICE_GPU
                               : type & CL_DEVICE_TYPE_CPU ? PORTMEM_DEVICE_CPU
                                                           : PORTMEM_DEVICE_OTHER;
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_OPENCL, .kind = kind, .id = "opencl");
    for (cl_uint i = 0; i < device_count; i++)
        if (devices[i] == device)
            snprintf(info->id, sizeof info->id, "opencl:%u", i);
    copy_text(r, CL_DEVICE_NAME, info->name, sizeof info->name);
    copy_text(r, CL_DRIVER_VERSION, info->driver_version, sizeof info->driver_version);
    info->multiprocessors = (uint32_t)number(r, CL_DEVICE_MAX_COMPUTE_UNITS);
    info->global_memory_bytes = number(r, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->max_allocation_bytes = number(r, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->cache_bytes = number(r, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
    info->shared_bytes_per_block = number(r, CL_DEVICE_LOCAL_MEM_SIZE);
    info->max_threads_per_block = (uint32_t)number(r, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    info->vector_width = (uint32_t)number(r, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    info->clock_mhz = (uint32_t)number(r, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    info->has_f64 = number(r, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    info->shares_host_memory = number(r, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
    /* Core OpenCL cannot tell whether a GPU drives a display. */
    info->has_watchdog = kind == PORTMEM_DEVICE_GPU;

    char *extensions = text(r, CL_DEVICE_EXTENSIONS);
    if (extensions && strstr(extensions, "cl_nv_device_attribute_query"))
        read_nvidia_limits(r, info);
    free(extensions);
    return r->status;
}

portmem_status pm_opencl_describe(uint32_t index, portmem_device_info *info) {
    return read_limits(devices[index], info);
}

portmem_status pm_opencl_adopt(void *native_context, void *native_device, const pm_logger *logger,
                               pm_device **device) {
    uint32_t count;
    pm_opencl_count(&count); /* gives the device its id */
    pm_device opened = {.backend = &pm_opencl_backend,
                        .logger = *logger,
                        .native_context = native_context,
                        .native_device = native_device};
    PM_TRY(read_limits(native_device, &opened.info));
    PM_TRY(pm_opencl_check(clRetainContext(native_context), "clRetainContext"));
    *device = malloc(sizeof **device);
    if (!*device) {
        clReleaseContext(native_context);
        return PM_NO_HOST_MEMORY("a device");
    }
    **device = opened;
    return PORTMEM_OK;
}

portmem_status pm_opencl_open(uint32_t index, const pm_logger *logger, pm_device **device) {
    reader r = {devices[index], PORTMEM_OK};
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)number(&r, CL_DEVICE_PLATFORM), 0};
    PM_TRY(r.status);
    cl_int code;
    cl_context context = clCreateContext(properties, 1, &devices[index], NULL, NULL, &code);
    PM_TRY(pm_opencl_check(code, "clCreateContext"));
    portmem_status status = pm_opencl_adopt(context, devices[index], logger, device);
    clReleaseContext(context);
    return status;
}

void pm_opencl_close(pm_device *device) {
    clReleaseContext(device->native_context);
    free(device);
}
