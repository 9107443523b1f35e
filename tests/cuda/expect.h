/* Assertions for the tests of CUDA. */
#ifndef TESTS_CUDA_EXPECT_H
#define TESTS_CUDA_EXPECT_H

#include "tests/cuda_driver/control.h"

#include <criterion/criterion.h>
#include <portmem/core.h>
#include <string.h>

static inline void expect_text(const char *text, const char *part) {
    cr_assert(strstr(text, part), "\"%s\" lacks \"%s\"", text, part);
}

static inline void expect_status(portmem_status status, portmem_status wanted, int line) {
    cr_assert_eq(status, wanted, "line %d: %s, not %s: %s", line, portmem_status_name(status),
                 portmem_status_name(wanted), portmem_last_error());
}

#define OK(call) expect_status(call, PORTMEM_OK, __LINE__)
#define FAILS(call, status, part)                                                                  \
    (expect_status(call, PORTMEM_ERROR_##status, __LINE__), expect_text(portmem_last_error(), part))

static inline void expect_driver_is_empty(void) {
    cuda_test_usage left = cuda_test_get_usage();
    left.peak_device_bytes = 0;
    cr_expect(memcmp(&left, &(cuda_test_usage){0}, sizeof left) == 0,
              "left: %d allocations, %d pages, %d streams, %d events, %d modules, %d contexts",
              (int)left.allocations, (int)left.pages, (int)left.streams, (int)left.events,
              (int)left.modules, (int)left.context_references);
}

#endif
