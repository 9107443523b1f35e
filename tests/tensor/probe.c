#include "tests/tensor/probe.h"

#include "api/context.h"
#include "api/operands.h"

extern const char pm_source_probe[];

static const pm_program program = {"probe", pm_source_probe, 1, sizeof(probe_parameters)};

portmem_status run_probe(probe_parameters parameters, probe_lane (*lanes)[PROBE_LANES],
                         uint32_t blocks) {
    portmem_context *context = test_context();
    pm_device *device = context->device;
    if (device->info.backend != PORTMEM_BACKEND_CUDA || device->info.capability_major < 8)
        cr_skip_test("%s has no tensor engine", device->info.name);
    pm_kernel *kernel;
    assert_ok(pm_kernel_cache_get(
        &context->kernels,
        &(pm_kernel_variant){.program = &program, .threads_per_block = PROBE_LANES}, &kernel));

    uint64_t bytes = blocks * sizeof *lanes;
    portmem_operand memory = {0};
    pm_operand resolved;
    assert_ok(portmem_buffer_allocate(test_queue(), bytes, "test", &memory.buffer));
    assert_ok(portmem_buffer_write(test_queue(), memory, lanes, bytes));
    assert_ok(
        pm_operand_resolve(context, "lanes", memory, pm_view_packed((int64_t)bytes, 1), &resolved));
    pm_launch launch = {.operands = {resolved.address},
                        .blocks = blocks,
                        .shared_bytes = PROBE_SHARED_BYTES,
                        .parameters = &parameters};
    assert_ok(device->backend->launch(device, test_queue()->stream, kernel, &launch));
    return portmem_buffer_read(test_queue(), lanes, memory, bytes);
}
