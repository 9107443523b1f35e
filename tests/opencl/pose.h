/* Tells the test's device that it is a CPU with other limits. */
#ifndef TESTS_OPENCL_POSE_H
#define TESTS_OPENCL_POSE_H

#include "api/context.h"
#include "tests/support/fixture.h"

#include <stdio.h>

static inline void pose_as_cpu(uint32_t vector_width, uint64_t local_bytes, uint32_t cores) {
    portmem_device_info *info = &test_context()->device->info;
    cr_assert_leq(local_bytes, info->shared_bytes_per_block);
    info->kind = PORTMEM_DEVICE_CPU;
    info->vector_width = vector_width;
    info->shared_bytes_per_block = local_bytes;
    info->multiprocessors = cores;
}

/* Plans then take its bf16 dot product, unless they name another tile. */
static inline void pose_as_zen_4(void) {
    portmem_device_info *info = &test_context()->device->info;
    snprintf(info->architecture, sizeof info->architecture, "zen4");
}

#endif
