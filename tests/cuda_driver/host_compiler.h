/* Compiles kernels for the host, and keeps the results on disk beside the driver. */
#ifndef TESTS_CUDA_DRIVER_HOST_COMPILER_H
#define TESTS_CUDA_DRIVER_HOST_COMPILER_H

#include "tests/cuda_driver/runtime.h"

#include <stddef.h>

/* `options` are NVRTC's, of which the defines count. Reports a failure, and gives NULL. */
const emulated_kernel *host_compile(const char *source, const char *options, int architecture,
                                    const char *entry);

/* Where in a kernel's text the call that returns to `site` stands, as in cuda_test_site. */
void describe_site(const void *site, char *where, size_t size);

#endif
