/* What each of the driver's codes means for the user. */
#include "backends/cuda/driver.h"
#include "base/arithmetic.h"

#include <string.h>

#define FAULT                                                                                      \
    "a kernel faulted, and the process must restart to use this device. Check the addresses and "  \
    "sizes of wrapped buffers; compute-sanitizer finds the access"
#define HARDWARE "the card reported a fault: see nvidia-smi and the system's log, and restart"
#define CAPTURE "this cannot be done while the stream records a graph: do it before or after"
#define GONE "the CUDA context is gone: destroy portmem's context before resetting the device"
#define MISMATCH                                                                                   \
    "the driver's library and its kernel module do not match: reboot, or install the driver again"
#define BAD_IMAGE                                                                                  \
    "the driver cannot load NVRTC's code: update it, or set PORTMEM_NVRTC to an older one"

static const struct {
    CUresult code;
    portmem_status status;
    const char *advice;
} meanings[] = {
    {CUDA_ERROR_OUT_OF_MEMORY, PORTMEM_ERROR_OUT_OF_MEMORY, "nvidia-smi shows what holds memory"},
    {CUDA_ERROR_NOT_INITIALIZED, PORTMEM_ERROR_NO_DEVICE,
     "if this process was forked from one that used CUDA, start a new program instead; else check "
     "the driver with nvidia-smi"},
    {CUDA_ERROR_NO_DEVICE, PORTMEM_ERROR_NO_DEVICE,
     "the driver sees no card: check nvidia-smi and CUDA_VISIBLE_DEVICES"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, PORTMEM_ERROR_NO_DEVICE, MISMATCH},
    {CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, PORTMEM_ERROR_NO_DEVICE, MISMATCH},
    {CUDA_ERROR_INVALID_CONTEXT, PORTMEM_ERROR_DEVICE_LOST, GONE},
    {CUDA_ERROR_CONTEXT_IS_DESTROYED, PORTMEM_ERROR_DEVICE_LOST, GONE},
    {CUDA_ERROR_DEINITIALIZED, PORTMEM_ERROR_DEVICE_LOST, "the process is exiting"},
    {CUDA_ERROR_INVALID_HANDLE, PORTMEM_ERROR_INVALID_ARGUMENT,
     "a wrapped stream must be alive, and belong to the context's device"},
    {CUDA_ERROR_INVALID_VALUE, PORTMEM_ERROR_DRIVER,
     "check the addresses and sizes of wrapped buffers, or else report this"},
    {CUDA_ERROR_INVALID_IMAGE, PORTMEM_ERROR_COMPILE, BAD_IMAGE},
    {CUDA_ERROR_NO_BINARY_FOR_GPU, PORTMEM_ERROR_COMPILE, BAD_IMAGE},
    {CUDA_ERROR_INVALID_PTX, PORTMEM_ERROR_COMPILE, BAD_IMAGE},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, PORTMEM_ERROR_COMPILE, BAD_IMAGE},
    {CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, PORTMEM_ERROR_DRIVER,
     "the kernel needs more than the card has: choose another of the plan's tiles, and report "
     "this"},
    {CUDA_ERROR_LAUNCH_TIMEOUT, PORTMEM_ERROR_DEVICE_LOST,
     "the display's watchdog killed a kernel: restart, on a card that drives no display if you "
     "can"},
    {CUDA_ERROR_ILLEGAL_ADDRESS, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_MISALIGNED_ADDRESS, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_INVALID_ADDRESS_SPACE, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_HARDWARE_STACK_ERROR, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_INVALID_PC, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_ASSERT, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_LAUNCH_FAILED, PORTMEM_ERROR_DEVICE_LOST, FAULT},
    {CUDA_ERROR_ECC_UNCORRECTABLE, PORTMEM_ERROR_DEVICE_LOST, HARDWARE},
    {CUDA_ERROR_NVLINK_UNCORRECTABLE, PORTMEM_ERROR_DEVICE_LOST, HARDWARE},
    {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, PORTMEM_ERROR_CAPTURING, CAPTURE},
    {CUDA_ERROR_STREAM_CAPTURE_ISOLATION, PORTMEM_ERROR_CAPTURING, CAPTURE},
    {CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, PORTMEM_ERROR_CAPTURING, CAPTURE},
    {CUDA_ERROR_STREAM_CAPTURE_MERGE, PORTMEM_ERROR_CAPTURING, CAPTURE},
    {CUDA_ERROR_CAPTURED_EVENT, PORTMEM_ERROR_CAPTURING, CAPTURE},
    {CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, PORTMEM_ERROR_CAPTURING,
     "an earlier call ruined the graph that the stream records: end the capture"},
};

portmem_status pm_cuda_check(CUresult code, const char *call) {
    if (code == CUDA_SUCCESS)
        return PORTMEM_OK;
    const char *name = NULL;
    if (pm_cuda.cuGetErrorName(code, &name) != CUDA_SUCCESS || !name)
        name = "an unknown error";
    portmem_status status = PORTMEM_ERROR_DRIVER;
    const char *advice = "check the card and its driver with nvidia-smi";
    for (size_t i = 0; i < PM_COUNT(meanings); i++) {
        if (meanings[i].code == code) {
            status = meanings[i].status;
            advice = meanings[i].advice;
        }
    }
    int without_version = (int)strcspn(call, "_");
    return PM_FAIL(status, "%.*s failed with %s (%d): %s", without_version, call, name, (int)code,
                   advice);
}
