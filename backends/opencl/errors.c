#include "backends/opencl/opencl.h"
#include "base/arithmetic.h"

#define CODE(code, status)                                                                         \
    { code, status, #code }

/* Allocation is lazy in OpenCL, so a lack of memory can show at any later call. */
static const struct {
    cl_int code;
    portmem_status status;
    const char *name;
} known_codes[] = {
    CODE(CL_DEVICE_NOT_AVAILABLE, PORTMEM_ERROR_DEVICE_LOST),
    CODE(CL_COMPILER_NOT_AVAILABLE, PORTMEM_ERROR_COMPILE),
    CODE(CL_MEM_OBJECT_ALLOCATION_FAILURE, PORTMEM_ERROR_OUT_OF_MEMORY),
    CODE(CL_OUT_OF_RESOURCES, PORTMEM_ERROR_OUT_OF_MEMORY),
    CODE(CL_OUT_OF_HOST_MEMORY, PORTMEM_ERROR_OUT_OF_MEMORY),
    CODE(CL_MEM_COPY_OVERLAP, PORTMEM_ERROR_INVALID_ARGUMENT),
    CODE(CL_BUILD_PROGRAM_FAILURE, PORTMEM_ERROR_COMPILE),
    CODE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, PORTMEM_ERROR_DRIVER),
    CODE(CL_INVALID_VALUE, PORTMEM_ERROR_DRIVER),
    CODE(CL_INVALID_DEVICE, PORTMEM_ERROR_INVALID_ARGUMENT),
    CODE(CL_INVALID_CONTEXT, PORTMEM_ERROR_INVALID_ARGUMENT),
    /* NVIDIA's answer once a kernel has faulted. */
    CODE(CL_INVALID_COMMAND_QUEUE, PORTMEM_ERROR_DEVICE_LOST),
    CODE(CL_INVALID_MEM_OBJECT, PORTMEM_ERROR_INVALID_ARGUMENT),
    CODE(CL_INVALID_WORK_GROUP_SIZE, PORTMEM_ERROR_DRIVER),
    CODE(CL_INVALID_BUFFER_SIZE, PORTMEM_ERROR_OUT_OF_MEMORY),
};

portmem_status pm_opencl_check(cl_int code, const char *call) {
    if (code == CL_SUCCESS)
        return PORTMEM_OK;
    for (size_t i = 0; i < PM_COUNT(known_codes); i++)
        if (known_codes[i].code == code)
            return PM_FAIL(known_codes[i].status, "%s failed with %s (%d)", call,
                           known_codes[i].name, code);
    return PM_FAIL(PORTMEM_ERROR_DRIVER, "%s failed with OpenCL error %d", call, code);
}
