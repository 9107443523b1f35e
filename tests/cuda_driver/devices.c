/* The devices that the driver poses as, and their contexts. */
#include "planner/builtin_devices.h"
#include "tests/cuda_driver/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CONTEXT_DEPTH 16
#define BUS_BITS 256

static struct CUctx_st devices[MAX_DEVICES];
static int device_count;
static bool is_forked;
static _Thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;

bool driver_is_started(void) {
    return device_count > 0 && !is_forked;
}

static const char *setting(const char *variable, const char *otherwise) {
    const char *value = getenv(variable);
    return value && *value ? value : otherwise;
}

int driver_version(void) {
    int version = (int)strtol(setting("PORTMEM_EMULATE_DRIVER", "0"), NULL, 10);
    return version ? version : CUDA_VERSION;
}

CUcontext current_context(void) {
    return context_depth > 0 ? context_stack[context_depth - 1] : NULL;
}

CUcontext context_of_device(CUdevice handle) {
    return handle >= 0 && handle < device_count ? &devices[handle] : NULL;
}

static void note_fork(void) {
    is_forked = true;
}

static bool pose_as(const char *name, portmem_device_info *info) {
    const char *memory = setting("PORTMEM_EMULATE_MEMORY", NULL);
    if (pm_builtin_device(name, info) != PORTMEM_OK ||
        (memory && portmem_size_parse(memory, &info->global_memory_bytes) != PORTMEM_OK))
        return REPORT(false, "%s", portmem_last_error());
    if (info->backend != PORTMEM_BACKEND_CUDA)
        return REPORT(false, "%s is no CUDA device", name);
    return true;
}

CUresult cuInit(unsigned int Flags) {
    ENTER(NEEDS_NOTHING);
    if (is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (device_count > 0)
        return CUDA_SUCCESS;
    char names[256], *rest;
    int count = 0;
    snprintf(names, sizeof names, "%s", setting("PORTMEM_EMULATE", "h100"));
    for (char *name = strtok_r(names, ",", &rest); name && count < MAX_DEVICES;
         name = strtok_r(NULL, ",", &rest), count++) {
        devices[count].handle = count;
        if (!pose_as(name, &devices[count].info))
            return CUDA_ERROR_NO_DEVICE;
    }
    device_count = count;
    pthread_atfork(NULL, NULL, note_fork);
    return count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    ENTER(NEEDS_NOTHING);
    *driverVersion = driver_version();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = device_count;
    return CUDA_SUCCESS;
}

#define ENTER_DEVICE(handle)                                                                       \
    ENTER(NEEDS_INIT);                                                                             \
    if (!context_of_device(handle))                                                                \
    return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

/* The name says that nothing timed on this device is a card's time. */
CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    ENTER_DEVICE(dev);
    snprintf(name, (size_t)len, "%s (emulated)", devices[dev].info.name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice dev) {
    ENTER_DEVICE(dev);
    *bytes = devices[dev].info.global_memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    ENTER_DEVICE(dev);
    const portmem_device_info *info = &devices[dev].info;
    switch ((int)attrib) {
#define ANSWER(name, value)                                                                        \
    case CU_DEVICE_ATTRIBUTE_##name:                                                               \
        *pi = (int)(value);                                                                        \
        return CUDA_SUCCESS;
        ANSWER(MULTIPROCESSOR_COUNT, info->multiprocessors)
        ANSWER(L2_CACHE_SIZE, info->cache_bytes)
        ANSWER(GLOBAL_MEMORY_BUS_WIDTH, BUS_BITS)
        ANSWER(MEMORY_CLOCK_RATE, info->memory_bytes_per_second / (2000 * BUS_BITS / 8))
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK, info->shared_bytes_per_block)
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, info->shared_bytes_per_block_opt_in)
        ANSWER(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, info->shared_bytes_per_sm)
        ANSWER(MAX_GRID_DIM_X, info->max_grid_blocks)
        ANSWER(MAX_THREADS_PER_BLOCK, info->max_threads_per_block)
        ANSWER(MAX_THREADS_PER_MULTIPROCESSOR, info->max_threads_per_sm)
        ANSWER(MAX_BLOCKS_PER_MULTIPROCESSOR, info->max_blocks_per_sm)
        ANSWER(MAX_REGISTERS_PER_BLOCK, info->registers_per_block)
        ANSWER(MAX_REGISTERS_PER_MULTIPROCESSOR, info->registers_per_sm)
        ANSWER(WARP_SIZE, info->warp_size)
        ANSWER(CLOCK_RATE, info->clock_mhz * 1000)
        ANSWER(COMPUTE_CAPABILITY_MAJOR, info->capability_major)
        ANSWER(COMPUTE_CAPABILITY_MINOR, info->capability_minor)
        ANSWER(KERNEL_EXEC_TIMEOUT, info->has_watchdog)
        ANSWER(INTEGRATED, info->shares_host_memory)
        ANSWER(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, info->capability_major >= 6)
#undef ANSWER
    default:
        return REPORT(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not emulated", attrib);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER_DEVICE(dev);
    *pctx = &devices[dev];
    devices[dev].references++;
    usage.context_references++;
    return CUDA_SUCCESS;
}

/* What the context still holds stays counted, so that a test sees a leak. */
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice dev) {
    ENTER_DEVICE(dev);
    CUcontext context = &devices[dev];
    if (context->references == 0)
        return REPORT(CUDA_ERROR_INVALID_CONTEXT, "the primary context is released once too often");
    usage.context_references--;
    if (--context->references == 0) {
        finish_context(context);
        context->fault = CUDA_SUCCESS;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext ctx) {
    ENTER(NEEDS_INIT);
    if (ctx < devices || ctx >= devices + device_count || ctx->references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context_depth == MAX_CONTEXT_DEPTH)
        return REPORT(CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
    context_stack[context_depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *pctx) {
    ENTER(NEEDS_INIT);
    if (context_depth == 0)
        return REPORT(CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    if (pctx)
        *pctx = current_context();
    context_depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ENTER(NEEDS_INIT);
    *pctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_NO_CAPTURE);
    return finish_context(current_context());
}
