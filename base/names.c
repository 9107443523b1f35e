/* The names of the version and of the public enumerations. */
#include "base/arithmetic.h"

#include <portmem/plan.h>

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)
#define NAME_IN(names, value)                                                                      \
    ((value) >= 0 && (size_t)(value) < PM_COUNT(names) ? (names)[value] : NULL)

const char *portmem_version(void) {
    return VERSION_TEXT(PORTMEM_VERSION_MAJOR, PORTMEM_VERSION_MINOR, PORTMEM_VERSION_PATCH);
}

const char *portmem_status_name(portmem_status status) {
    static const char *const names[] = {
        [PORTMEM_OK] = "ok",
        [PORTMEM_ERROR_INVALID_ARGUMENT] = "invalid-argument",
        [PORTMEM_ERROR_INVALID_BUFFER] = "invalid-buffer",
        [PORTMEM_ERROR_UNSUPPORTED] = "unsupported",
        [PORTMEM_ERROR_NO_DEVICE] = "no-device",
        [PORTMEM_ERROR_OUT_OF_MEMORY] = "out-of-memory",
        [PORTMEM_ERROR_OUT_OF_HOST_MEMORY] = "out-of-host-memory",
        [PORTMEM_ERROR_COMPILE] = "compile",
        [PORTMEM_ERROR_DRIVER] = "driver",
        [PORTMEM_ERROR_DEVICE_LOST] = "device-lost",
        [PORTMEM_ERROR_CAPTURING] = "capturing",
        [PORTMEM_ERROR_CANCELLED] = "cancelled",
        [PORTMEM_ERROR_FILE] = "file",
    };
    const char *name = NAME_IN(names, status);
    return name ? name : "unknown";
}

const char *portmem_backend_name(portmem_backend backend) {
    static const char *const names[] = {
        [PORTMEM_BACKEND_CUDA] = "cuda",
        [PORTMEM_BACKEND_OPENCL] = "opencl",
    };
    return NAME_IN(names, backend);
}

const char *portmem_engine_name(portmem_engine engine) {
    static const char *const names[] = {
        [PORTMEM_ENGINE_AUTO] = "auto",     [PORTMEM_ENGINE_CPU] = "cpu",
        [PORTMEM_ENGINE_SIMT] = "simt",     [PORTMEM_ENGINE_TENSOR] = "tensor",
        [PORTMEM_ENGINE_VENDOR] = "vendor",
    };
    return NAME_IN(names, engine);
}
