/* Finds CUDA devices, reads their limits, and opens them. */
#include "backends/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>

portmem_status pm_cuda_count(uint32_t *count) {
    int found = 0;
    PM_TRY(pm_cuda_start());
    PM_TRY(PM_CUDA_CHECK(cuDeviceGetCount, &found));
    *count = (uint32_t)found;
    return pm_cuda_check(found > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE, "cuDeviceGetCount");
}

uint32_t pm_cuda_attribute(CUdevice handle, CUdevice_attribute attribute) {
    int value = 0;
    CUresult code = pm_cuda.cuDeviceGetAttribute(&value, attribute, handle);
    return code == CUDA_SUCCESS && value > 0 ? (uint32_t)value : 0;
}

/* 0 if the driver does not know the attribute. Any other failure must not pass for a limit. */
static uint32_t read_attribute(CUdevice handle, CUdevice_attribute attribute, CUresult *failure) {
    int value = 0;
    CUresult code = pm_cuda.cuDeviceGetAttribute(&value, attribute, handle);
    if (code != CUDA_SUCCESS && code != CUDA_ERROR_INVALID_VALUE)
        *failure = code;
    return value > 0 ? (uint32_t)value : 0;
}

static portmem_status read_attributes(CUdevice handle, portmem_device_info *info) {
    CUresult failure = CUDA_SUCCESS;
#define READ(name) read_attribute(handle, CU_DEVICE_ATTRIBUTE_##name, &failure)
    info->multiprocessors = READ(MULTIPROCESSOR_COUNT);
    info->cache_bytes = READ(L2_CACHE_SIZE);
    /* The clock is in kHz, the bus in bits, and there are two transfers a cycle. */
    info->memory_bytes_per_second =
        UINT64_C(2000) * READ(MEMORY_CLOCK_RATE) * READ(GLOBAL_MEMORY_BUS_WIDTH) / 8;
    info->shared_bytes_per_block = READ(MAX_SHARED_MEMORY_PER_BLOCK);
    info->shared_bytes_per_block_opt_in = READ(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    info->shared_bytes_per_sm = READ(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    info->max_grid_blocks = READ(MAX_GRID_DIM_X);
    info->max_threads_per_block = READ(MAX_THREADS_PER_BLOCK);
    info->max_threads_per_sm = READ(MAX_THREADS_PER_MULTIPROCESSOR);
    info->max_blocks_per_sm = READ(MAX_BLOCKS_PER_MULTIPROCESSOR);
    info->registers_per_block = READ(MAX_REGISTERS_PER_BLOCK);
    info->registers_per_sm = READ(MAX_REGISTERS_PER_MULTIPROCESSOR);
    info->warp_size = READ(WARP_SIZE);
    info->clock_mhz = READ(CLOCK_RATE) / 1000;
    info->capability_major = READ(COMPUTE_CAPABILITY_MAJOR);
    info->capability_minor = READ(COMPUTE_CAPABILITY_MINOR);
    info->has_watchdog = READ(KERNEL_EXEC_TIMEOUT);
    info->shares_host_memory = READ(INTEGRATED);
#undef READ
    return pm_cuda_check(failure, "cuDeviceGetAttribute");
}

/* A CUdevice is a handle, which need not be the device's number. */
static portmem_status write_id(CUdevice handle, portmem_device_info *info) {
    int count = 0;
    PM_TRY(PM_CUDA_CHECK(cuDeviceGetCount, &count));
    for (int index = 0; index < count; index++) {
        CUdevice other;
        PM_TRY(PM_CUDA_CHECK(cuDeviceGet, &other, index));
        if (other == handle)
            snprintf(info->id, sizeof info->id, "cuda:%d", index);
    }
    return PORTMEM_OK;
}

static portmem_status read_limits(CUdevice handle, portmem_device_info *info) {
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_CUDA, .kind = PORTMEM_DEVICE_GPU,
                                .id = "cuda", .vector_width = 1, .has_f64 = 1);
    size_t bytes = 0;
    PM_TRY(PM_CUDA_CHECK(cuDeviceGetName, info->name, (int)sizeof info->name - 1, handle));
    PM_TRY(PM_CUDA_CHECK(cuDeviceTotalMem_v2, &bytes, handle));
    info->global_memory_bytes = info->max_allocation_bytes = bytes;
    snprintf(info->driver_version, sizeof info->driver_version, "CUDA %d.%d",
             pm_cuda.version / 1000, pm_cuda.version % 1000 / 10);
    PM_TRY(write_id(handle, info));
    return read_attributes(handle, info);
}

portmem_status pm_cuda_describe(uint32_t index, portmem_device_info *info) {
    CUdevice handle;
    PM_TRY(PM_CUDA_CHECK(cuDeviceGet, &handle, (int)index));
    return read_limits(handle, info);
}

static portmem_status create(CUcontext context, CUdevice handle, bool holds_primary_context,
                             const pm_logger *logger, pm_device **device) {
    pm_device base = {.backend = &pm_cuda_backend, .logger = *logger, .native_context = context};
    PM_TRY(read_limits(handle, &base.info));
    pm_cuda_device *created = malloc(sizeof *created);
    if (!created)
        return PM_NO_HOST_MEMORY("a device");
    *created = (pm_cuda_device){
        .base = base, .handle = handle, .holds_primary_context = holds_primary_context};
    pthread_mutex_init(&created->lock, NULL);
    *device = &created->base;
    return PORTMEM_OK;
}

portmem_status pm_cuda_open(uint32_t index, const pm_logger *logger, pm_device **device) {
    CUdevice handle;
    CUcontext context;
    PM_TRY(PM_CUDA_CHECK(cuDeviceGet, &handle, (int)index));
    PM_TRY(PM_CUDA_CHECK(cuDevicePrimaryCtxRetain, &context, handle));
    portmem_status status = create(context, handle, true, logger, device);
    if (status != PORTMEM_OK)
        pm_cuda.cuDevicePrimaryCtxRelease_v2(handle);
    return status;
}

portmem_status pm_cuda_adopt(void *native_context, void *native_device, const pm_logger *logger,
                             pm_device **device) {
    CUcontext context = native_context;
    CUdevice handle;
    PM_TRY(pm_cuda_start());
    if (!context)
        PM_TRY(PM_CUDA_CHECK(cuCtxGetCurrent, &context));
    if (!context)
        return PM_INVALID("native is NULL, and this thread has no current CUDA context: call "
                          "cudaSetDevice() first, or use portmem_context_create()");
    PM_TRY(pm_cuda_enter(context));
    PM_TRY(pm_cuda_leave(PM_CUDA_CHECK(cuCtxGetDevice, &handle)));
    return create(context, handle, false, logger, device);
}

void pm_cuda_close(pm_device *device) {
    pm_cuda_device *cuda = (pm_cuda_device *)device;
    pm_cuda_blas_close(cuda);
    if (cuda->holds_primary_context && !pm_cuda_is_forked())
        pm_cuda.cuDevicePrimaryCtxRelease_v2(cuda->handle);
    pthread_mutex_destroy(&cuda->lock);
    free(cuda);
}
