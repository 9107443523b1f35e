/* Reads a device's limits, and mends what its family of drivers is known to misreport. */
#include "backends/opencl/opencl.h"
#include "base/arithmetic.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_BYTES 256
#define POCL_PLATFORM "Portable Computing Language"

/* Outside these, a figure is a placeholder. Adreno's driver reports 1 MHz, and Mali's 5. */
#define MIN_CLOCK_MHZ 100
#define MAX_CLOCK_MHZ 10000

/* Intel's GPUs from before the driver could be asked: Gen9 and Gen11. */
#define OLD_INTEL_ENGINES_PER_CORE 8

/* Reads a device's properties, and keeps the first failure, which must not pass for a limit. */
typedef struct reader {
    cl_device_id device;
    portmem_status status;
    char *extensions;
    char platform[NAME_BYTES];
} reader;

/* False also for a property that the driver does not know. */
static bool query(reader *r, cl_device_info property, size_t size, void *value, size_t *needed) {
    if (r->status != PORTMEM_OK)
        return false;
    cl_int code = PM_OPENCL_CODE(clGetDeviceInfo, r->device, property, size, value, needed);
    if (code != CL_INVALID_VALUE)
        r->status = pm_opencl_check(NULL, code, "clGetDeviceInfo");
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

/* Leaves `out` empty if the text is longer than any driver's. */
static void copy_platform_text(reader *r, cl_platform_id platform, cl_platform_info property,
                               char out[NAME_BYTES]) {
    *out = '\0';
    if (r->status != PORTMEM_OK)
        return;
    cl_int code = PM_OPENCL_CODE(clGetPlatformInfo, platform, property, NAME_BYTES, out, NULL);
    if (code != CL_INVALID_VALUE)
        r->status = pm_opencl_check(NULL, code, "clGetPlatformInfo");
}

bool pm_opencl_is_pocl(cl_platform_id platform) {
    reader r = {0};
    copy_platform_text(&r, platform, CL_PLATFORM_NAME, r.platform);
    return strcmp(r.platform, POCL_PLATFORM) == 0;
}

static bool has_extension(const reader *r, const char *name) {
    return r->extensions && strstr(r->extensions, name);
}

static void read_core_limits(reader *r, portmem_device_info *info) {
    cl_device_type type = number(r, CL_DEVICE_TYPE);
    portmem_device_kind kind = type & CL_DEVICE_TYPE_GPU   ? PORTMEM_DEVICE_GPU
                               : type & CL_DEVICE_TYPE_CPU ? PORTMEM_DEVICE_CPU
                                                           : PORTMEM_DEVICE_OTHER;
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_OPENCL, .kind = kind);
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
}

static void read_nvidia_limits(reader *r, portmem_device_info *info) {
    info->capability_major = (uint32_t)number(r, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    info->capability_minor = (uint32_t)number(r, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV);
    info->registers_per_block = (uint32_t)number(r, CL_DEVICE_REGISTERS_PER_BLOCK_NV);
    info->warp_size = (uint32_t)number(r, CL_DEVICE_WARP_SIZE_NV);
    info->has_watchdog = number(r, CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV) != 0;
}

static void read_amd_limits(reader *r, portmem_device_info *info) {
    info->warp_size = (uint32_t)number(r, CL_DEVICE_WAVEFRONT_WIDTH_AMD);
    info->shared_bytes_per_sm = number(r, CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD);
}

/* Intel's driver counts vector engines as compute units. What runs a block and has the shared
 * memory is an Xe-core, once called a subslice, of 8 or 16 engines. Mesa counts those already. */
static void read_intel_limits(reader *r, portmem_device_info *info) {
    int64_t engines = 0;
    if (has_extension(r, "cl_intel_device_attribute_query")) {
        engines = (uint32_t)number(r, CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL);
        snprintf(info->architecture, sizeof info->architecture, "%s",
                 pm_opencl_intel_architecture((uint32_t)number(r, CL_DEVICE_IP_VERSION_INTEL)));
    }
    info->multiprocessors = (uint32_t)pm_ceil_div(info->multiprocessors,
                                                  engines ? engines : OLD_INTEL_ENGINES_PER_CORE);
}

/* From gfx1010 on, a block runs on a pair of compute units. AMD's driver counts the pairs, but Mesa
 * the units. */
static void read_mesa_limits(portmem_device_info *info) {
    if (strncmp(info->architecture, "gfx1", strlen("gfx1")) == 0)
        info->multiprocessors = (info->multiprocessors + 1) / 2;
}

/* PoCL compiles straight for the processor, so a kernel may hold its assembly. The device's name
 * does not tell which: it is the nearest that PoCL's LLVM knows. */
static bool runs_avx_512_on_host(const reader *r, const portmem_device_info *info) {
    return info->kind == PORTMEM_DEVICE_CPU && info->shares_host_memory &&
           info->vector_width == 16 && strcmp(r->platform, POCL_PLATFORM) == 0;
}

static void read_family_limits(reader *r, portmem_device_info *info) {
    if (has_extension(r, "cl_nv_device_attribute_query")) {
        read_nvidia_limits(r, info);
    } else if (info->kind == PORTMEM_DEVICE_GPU) {
        pm_opencl_architecture_from_name(info);
        if (has_extension(r, "cl_amd_device_attribute_query"))
            read_amd_limits(r, info);
        else if (strstr(r->platform, "Intel"))
            read_intel_limits(r, info);
        else if (strcmp(r->platform, "rusticl") == 0)
            read_mesa_limits(info);
    } else if (runs_avx_512_on_host(r, info)) {
        snprintf(info->architecture, sizeof info->architecture, "%s",
                 pm_opencl_host_architecture());
    }
}

/* A figure that cannot be true becomes 0, which is "not known", or the nearest that can. */
static void distrust(portmem_device_info *info) {
    if (info->clock_mhz < MIN_CLOCK_MHZ || info->clock_mhz > MAX_CLOCK_MHZ)
        info->clock_mhz = 0;
    if (info->cache_bytes > info->global_memory_bytes && info->kind != PORTMEM_DEVICE_CPU)
        info->cache_bytes = 0;
    if (info->shared_bytes_per_sm < info->shared_bytes_per_block)
        info->shared_bytes_per_sm = 0;
    /* The specification promises a quarter. */
    if (info->max_allocation_bytes == 0)
        info->max_allocation_bytes = info->global_memory_bytes / 4;
    if (info->max_allocation_bytes > info->global_memory_bytes)
        info->max_allocation_bytes = info->global_memory_bytes;
}

static void read_driver(reader *r, const portmem_device_info *info, pm_opencl_driver *driver) {
    char platform_version[NAME_BYTES], device_version[NAME_BYTES / 2];
    *driver = (pm_opencl_driver){0};
    query(r, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &driver->platform, NULL);
    copy_platform_text(r, driver->platform, CL_PLATFORM_NAME, r->platform);
    copy_platform_text(r, driver->platform, CL_PLATFORM_VERSION, platform_version);
    copy_text(r, CL_DEVICE_VERSION, device_version, sizeof device_version);
    snprintf(driver->compiler, sizeof driver->compiler, "%s, %s; %s, %s; %s", r->platform,
             platform_version, info->name, device_version, info->driver_version);
    driver->has_compiler = number(r, CL_DEVICE_COMPILER_AVAILABLE) != 0;
    driver->is_pocl = strcmp(r->platform, POCL_PLATFORM) == 0;
    driver->tells_free_memory =
        info->kind == PORTMEM_DEVICE_GPU && has_extension(r, "cl_amd_device_attribute_query");
    driver->tells_spills = has_extension(r, "cl_intel_required_subgroup_size");
}

portmem_status pm_opencl_read_limits(cl_device_id device, portmem_device_info *info,
                                     pm_opencl_driver *driver) {
    reader r = {.device = device};
    read_core_limits(&r, info);
    r.extensions = text(&r, CL_DEVICE_EXTENSIONS);
    read_driver(&r, info, driver);
    read_family_limits(&r, info);
    free(r.extensions);
    PM_TRY(r.status);
    if (info->global_memory_bytes == 0 || info->max_threads_per_block == 0)
        return PM_FAIL(PORTMEM_ERROR_DRIVER, "the OpenCL driver of %s reports no %s", info->name,
                       info->global_memory_bytes == 0 ? "memory" : "work-group size");
    distrust(info);
    return PORTMEM_OK;
}
