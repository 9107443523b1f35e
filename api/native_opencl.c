#include "api/context.h"
#include "api/memory/pool.h"

#include <portmem/opencl.h>

portmem_status portmem_opencl_context_adopt(struct _cl_context *native,
                                            struct _cl_device_id *device,
                                            const portmem_context_options *options,
                                            portmem_context **context) {
    PM_REQUIRE(native);
    PM_REQUIRE(device);
    return pm_context_adopt(PORTMEM_BACKEND_OPENCL, native, device, options, context);
}

portmem_status portmem_opencl_queue_wrap(portmem_context *context, struct _cl_command_queue *native,
                                         portmem_queue **queue) {
    PM_TRY(pm_context_require_backend(context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    return pm_queue_wrap(context, (pm_stream *)native, queue);
}

portmem_status portmem_opencl_buffer_wrap(portmem_context *context, struct _cl_mem *native,
                                          uint64_t size_bytes, portmem_buffer *buffer) {
    PM_TRY(pm_context_require_backend(context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    PM_REQUIRE(buffer);
    return pm_pool_wrap(context->pool, (uintptr_t)native, size_bytes, buffer);
}

portmem_status portmem_opencl_context_get_native(portmem_context *context,
                                                 struct _cl_context **native,
                                                 struct _cl_device_id **device) {
    PM_TRY(pm_context_require_backend(context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    PM_REQUIRE(device);
    *native = context->device->native_context;
    *device = context->device->native_device;
    return PORTMEM_OK;
}

portmem_status portmem_opencl_queue_get_native(portmem_queue *queue,
                                               struct _cl_command_queue **native) {
    PM_REQUIRE(queue);
    PM_TRY(pm_context_require_backend(queue->context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    *native = (struct _cl_command_queue *)queue->stream;
    return PORTMEM_OK;
}

portmem_status portmem_opencl_buffer_get_native(portmem_context *context, portmem_buffer buffer,
                                                struct _cl_mem **native, uint64_t *offset_bytes) {
    PM_TRY(pm_context_require_backend(context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    PM_REQUIRE(offset_bytes);
    pm_region region;
    PM_TRY(pm_pool_find(context->pool, buffer, "buffer", &region));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *native = (struct _cl_mem *)(uintptr_t)region.address.memory;
    *offset_bytes = region.address.offset_bytes;
    return PORTMEM_OK;
}

portmem_status portmem_opencl_buffer_get_sub_buffer(portmem_context *context, portmem_buffer buffer,
                                                    struct _cl_mem **native) {
    PM_TRY(pm_context_require_backend(context, PORTMEM_BACKEND_OPENCL));
    PM_REQUIRE(native);
    pm_memory memory;
    PM_TRY(pm_pool_get_sub_buffer(context->pool, buffer, &memory));
    *native = (struct _cl_mem *)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
    return PORTMEM_OK;
}
