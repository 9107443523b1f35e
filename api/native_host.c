/* Buffers over the caller's host memory. */
#include "api/context.h"
#include "api/memory/pool.h"
#include "base/size.h"

portmem_status portmem_host_buffer_wrap(portmem_context *context, const void *pointer,
                                        uint64_t size_bytes, uint32_t flags,
                                        portmem_buffer *buffer) {
    PM_REQUIRE(buffer);
    *buffer = 0;
    PM_REQUIRE(context);
    if (flags & ~(uint32_t)PORTMEM_HOST_READ_ONLY)
        return PM_INVALID("flags is %#x, which has an unknown flag", flags);
    pm_device *device = context->device;
    if (!device->backend->host_memory || !device->info.shares_host_memory)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "%s cannot compute on host memory: allocate a buffer, and write to it",
                       device->info.name);
    if (size_bytes > device->info.max_allocation_bytes)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "size_bytes is %s, above the device's largest allocation of %s",
                       PM_SIZE_TEXT(size_bytes), PM_SIZE_TEXT(device->info.max_allocation_bytes));
    if (size_bytes == 0)
        return pm_pool_wrap(context->pool, 0, 0, buffer);
    PM_REQUIRE(pointer);

    bool is_read_only = flags & PORTMEM_HOST_READ_ONLY;
    pm_region region = {.bytes = size_bytes};
    PM_TRY(device->backend->host_memory->wrap(device, pointer, size_bytes, is_read_only,
                                              &region.address));
    portmem_status status = pm_pool_wrap_host(
        context->pool, region, is_read_only ? PM_HOST_READ : PM_HOST_READ_WRITE, buffer);
    if (status != PORTMEM_OK)
        device->backend->release(device, region.address.memory);
    return status;
}
