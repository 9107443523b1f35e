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

static void list_devices(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
        cl_uint room = MAX_DEVICES - device_count, found = 0;
        if (room > 0 && clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room,
                                       devices + device_count, &found) == CL_SUCCESS)
            device_count += found < room ? found : room;
    }
}

portmem_status pm_opencl_count(uint32_t *count) {
    /* Some drivers start up in their first call, which is then not thread-safe. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_devices);
    *count = device_count;
    if (device_count == 0)
        return PM_FAIL(PORTMEM_ERROR_NO_DEVICE,
                       "%s: install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to run on "
                       "the CPU",
                       platform_count ? "no OpenCL driver has a device" : "no OpenCL driver found");
    return PORTMEM_OK;
}

/* Any unsigned property, or 0. Reading a narrower one this way relies on little-endian hosts. */
static uint64_t number(cl_device_id device, cl_device_info property) {
    uint64_t value = 0;
    return clGetDeviceInfo(device, property, sizeof value, &value, NULL) == CL_SUCCESS ? value : 0;
}

/* The caller frees it. NULL on failure. */
static char *text(cl_device_id device, cl_device_info property) {
    size_t size = 0;
    if (clGetDeviceInfo(device, property, 0, NULL, &size) != CL_SUCCESS)
        return NULL;
    char *value = calloc(size + 1, 1);
    if (value)
        clGetDeviceInfo(device, property, size, value, NULL);
    return value;
}

static void copy_text(cl_device_id device, cl_device_info property, char *out, size_t size) {
    char *value = text(device, property);
    snprintf(out, size, "%s", value ? value : "unknown");
    free(value);
}

static void read_nvidia_limits(cl_device_id device, portmem_device_info *info) {
    info->capability_major = (uint32_t)number(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    info->capability_minor = (uint32_t)number(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV);
    info->registers_per_block = (uint32_t)number(device, CL_DEVICE_REGISTERS_PER_BLOCK_NV);
    info->warp_size = (uint32_t)number(device, CL_DEVICE_WARP_SIZE_NV);
    info->has_watchdog = number(device, CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV) != 0;
}

static portmem_status read_limits(cl_device_id device, portmem_device_info *info) {
    cl_device_type type;
    PM_TRY(pm_opencl_check(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL),
                           "clGetDeviceInfo"));
    portmem_device_kind kind = type & CL_DEVICE_TYPE_GPU   ? PORTMEM_DEVICE_GPU
                               : type & CL_DEVICE_TYPE_CPU ? PORTMEM_DEVICE_CPU
                                                           : PORTMEM_DEVICE_OTHER;
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_OPENCL, .kind = kind, .id = "opencl");
    for (cl_uint i = 0; i < device_count; i++)
        if (devices[i] == device)
            snprintf(info->id, sizeof info->id, "opencl:%u", i);
    copy_text(device, CL_DEVICE_NAME, info->name, sizeof info->name);
    copy_text(device, CL_DRIVER_VERSION, info->driver_version, sizeof info->driver_version);
    info->multiprocessors = (uint32_t)number(device, CL_DEVICE_MAX_COMPUTE_UNITS);
    info->global_memory_bytes = number(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->max_allocation_bytes = number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->cache_bytes = number(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
    info->shared_bytes_per_block = number(device, CL_DEVICE_LOCAL_MEM_SIZE);
    info->max_threads_per_block = (uint32_t)number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    info->vector_width = (uint32_t)number(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    info->clock_mhz = (uint32_t)number(device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    info->has_f64 = number(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    info->shares_host_memory = number(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
    /* Core OpenCL cannot tell whether a GPU drives a display. */
    info->has_watchdog = kind == PORTMEM_DEVICE_GPU;

    char *extensions = text(device, CL_DEVICE_EXTENSIONS);
    if (extensions && strstr(extensions, "cl_nv_device_attribute_query"))
        read_nvidia_limits(device, info);
    free(extensions);
    return PORTMEM_OK;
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
    cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)number(devices[index], CL_DEVICE_PLATFORM), 0};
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
