/* OpenCL buffers over the program's own memory. */
#include "backends/opencl/opencl.h"
#include "base/system.h"

static portmem_status wrap(pm_device *device, const void *pointer, uint64_t bytes,
                           bool is_read_only, pm_address *start) {
    /* Some drivers copy memory that is not whole pages. Such a copy is written back over the
     * neighbours, so only what is read can be widened. */
    uint64_t page = pm_system_page_bytes(), before = (uintptr_t)pointer % page;
    uint64_t wrapped = (before + bytes + page - 1) / page * page;
    if (!is_read_only || wrapped > device->info.max_allocation_bytes) {
        before = 0;
        wrapped = bytes;
    }
    cl_int code;
    cl_mem_flags flags =
        CL_MEM_USE_HOST_PTR | (is_read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
    cl_mem memory =
        clCreateBuffer(device->native_context, flags, wrapped, (char *)pointer - before, &code);
    *start = (pm_address){(uintptr_t)memory, before};
    return pm_opencl_check(code, "clCreateBuffer");
}

/* Only a mapping obliges a driver to bring the host's memory up to date. */
static portmem_status publish(pm_device *device, pm_stream *stream, pm_memory memory,
                              uint64_t bytes) {
    cl_command_queue queue = (cl_command_queue)stream;
    cl_int code;
    void *mapped = clEnqueueMapBuffer(queue, pm_opencl_memory(memory), CL_FALSE, CL_MAP_READ, 0,
                                      bytes, 0, NULL, NULL, &code);
    PM_TRY(pm_opencl_check(code, "clEnqueueMapBuffer"));
    return pm_opencl_check(
        clEnqueueUnmapMemObject(queue, pm_opencl_memory(memory), mapped, 0, NULL, NULL),
        "clEnqueueUnmapMemObject");
}

const pm_host_memory pm_opencl_host_memory = {wrap, publish};
