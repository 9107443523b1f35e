/* A device that is only its limits: it hands out addresses, and has no data and no compiler. */
#include "backends/backend.h"
#include "base/arithmetic.h"

#include <stdatomic.h>
#include <stdlib.h>

#define ADDRESS_ALIGNMENT PM_MIB(2)

typedef struct simulated_device {
    pm_device base;
    _Atomic uint64_t next_address;
} simulated_device;

static void close_device(pm_device *device) {
    free(device);
}

static portmem_status stream_create(pm_device *device, pm_stream **stream) {
    *stream = NULL;
    return PORTMEM_OK;
}

static void stream_destroy(pm_device *device, pm_stream *stream) {}

static portmem_status stream_finish(pm_device *device, pm_stream *stream) {
    return PORTMEM_OK;
}

static portmem_status stream_wait(pm_device *device, pm_stream *stream, pm_event *event) {
    return PORTMEM_OK;
}

static portmem_status event_record(pm_device *device, pm_stream *stream, pm_event **event) {
    *event = (pm_event *)device;
    return PORTMEM_OK;
}

static portmem_status event_is_done(pm_device *device, pm_event *event, bool *is_done) {
    *is_done = true;
    return PORTMEM_OK;
}

static portmem_status event_finish(pm_device *device, pm_event *event) {
    return PORTMEM_OK;
}

static void event_destroy(pm_device *device, pm_event *event) {}

static portmem_status allocate(pm_device *device, uint64_t bytes, pm_memory *memory) {
    uint64_t span = (bytes / ADDRESS_ALIGNMENT + 1) * ADDRESS_ALIGNMENT;
    *memory = atomic_fetch_add(&((simulated_device *)device)->next_address, span);
    return PORTMEM_OK;
}

static void release(pm_device *device, pm_memory memory) {}

static portmem_status refuse(const pm_device *device) {
    return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                   "%s is simulated: it plans and allocates, but cannot copy or run",
                   device->info.name);
}

static portmem_status write_memory(pm_device *device, pm_stream *stream, pm_address destination,
                                   const void *source, uint64_t bytes) {
    return refuse(device);
}

static portmem_status read_memory(pm_device *device, pm_stream *stream, void *destination,
                                  pm_address source, uint64_t bytes) {
    return refuse(device);
}

static portmem_status copy_memory(pm_device *device, pm_stream *stream, pm_address destination,
                                  pm_address source, uint64_t bytes) {
    return refuse(device);
}

static portmem_status compile(pm_device *device, const pm_kernel_variant *variant,
                              pm_kernel **kernel) {
    *kernel = NULL;
    return PORTMEM_OK;
}

static void kernel_destroy(pm_device *device, pm_kernel *kernel) {}

static portmem_status launch_kernel(pm_device *device, pm_stream *stream, pm_kernel *kernel,
                                    const pm_launch *launch) {
    return refuse(device);
}

static const pm_backend simulated_backend = {
    .has_flat_addresses = true,
    .close = close_device,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_finish = stream_finish,
    .stream_wait = stream_wait,
    .event_record = event_record,
    .event_is_done = event_is_done,
    .event_finish = event_finish,
    .event_destroy = event_destroy,
    .allocate = allocate,
    .release = release,
    .write = write_memory,
    .read = read_memory,
    .copy = copy_memory,
    .compile = compile,
    .kernel_destroy = kernel_destroy,
    .launch = launch_kernel,
};

portmem_status pm_simulated_open(const portmem_device_info *info, const pm_logger *logger,
                                 pm_device **device) {
    simulated_device *simulated = calloc(1, sizeof *simulated);
    if (!simulated)
        return PM_NO_HOST_MEMORY("a device");
    simulated->base = (pm_device){.backend = &simulated_backend, .info = *info, .logger = *logger};
    atomic_init(&simulated->next_address, ADDRESS_ALIGNMENT);
    *device = &simulated->base;
    return PORTMEM_OK;
}
