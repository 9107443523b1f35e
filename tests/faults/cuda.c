/* Faults on the test-only CUDA driver. */
#include "tests/cuda_driver/control.h"
#include "tests/faults/faults.h"

#include <cuda.h>
#include <string.h>

static bool has_any(const char *function, const char *const *words) {
    while (*words && !strstr(function, *words))
        words++;
    return *words != NULL;
}

static int intercept(const char *function) {
    /* These touch only the calling thread's own state. */
    static const char *const infallible[] = {"GetErrorName", "PopCurrent", "ThreadExchange", NULL};
    /* A push fails only once the context is gone. */
    static const char *const releases[] = {"Destroy", "Free",        "Release", "Unload",
                                           "Unmap",   "PushCurrent", NULL};
    if (has_any(function, infallible))
        return CUDA_SUCCESS;
    switch (has_any(function, releases) ? fault_of_release() : fault_of_call(function, false)) {
    case FAULT_DRIVER_ERROR:
        return CUDA_ERROR_UNKNOWN;
    case FAULT_DRIVER_NO_MEMORY:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case FAULT_DEVICE_LOST:
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    case FAULT_DRIVER_GONE:
        return CUDA_ERROR_DEINITIALIZED;
    default:
        return CUDA_SUCCESS;
    }
}

void driver_watch(void) {
    cuda_test_intercept(intercept);
}

int64_t driver_objects_held(void) {
    cuda_test_usage u = cuda_test_get_usage();
    return (int64_t)(u.allocations + u.pages + u.mappings + u.reservations + u.pinned_buffers +
                     u.streams + u.events + u.modules + u.context_references);
}
