/* The CUDA backend on the test driver, below the public API, with planted.cl as its kernel. */
#ifndef TESTS_CUDA_RIG_H
#define TESTS_CUDA_RIG_H

#include "backends/backend.h"
#include "tests/cuda/expect.h"

#define RIG_THREADS 64
#define RIG_BLOCKS 3
#define RIG_FLOATS ((size_t)4 * RIG_THREADS * RIG_BLOCKS)
#define RIG_BYTES (RIG_FLOATS * sizeof(float))

typedef struct planted_parameters {
    int32_t input_shift, output_shift, shared_stride, input_stride;
} planted_parameters;

typedef struct test_rig {
    const pm_backend *backend;
    pm_device *device;
    pm_stream *stream;
    pm_kernel *kernel;
    pm_memory input, output; /* the input counts 0, 1, 2 and so on */
    planted_parameters parameters;
    pm_launch launch; /* a sound one, which a test may spoil */
    char log[8192];
} test_rig;

extern test_rig rig;

void rig_open(void);
/* Also checks that nothing is left in the driver. */
void rig_close(void);

pm_kernel_variant rig_variant(const char *defines);
portmem_status rig_compile(const char *defines);
portmem_status rig_enqueue(void);
portmem_status rig_finish(void);
/* Compiles, launches and waits. */
portmem_status rig_run(const char *defines);
void rig_read(pm_memory memory, float values[RIG_FLOATS]);
void rig_expect_reversed(void);

#endif
