/* The device under test, and assertions on statuses.
 *
 * PORTMEM_DEVICE chooses the device, PORTMEM_TEST_ENGINE the engine, and PORTMEM_TEST_SCALE how
 * much is run: `small` for the emulators, `normal` (the default) or `large`. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include <criterion/criterion.h>
#include <portmem/portmem.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        portmem_status asserted = (call);                                                          \
        cr_assert_eq(asserted, PORTMEM_OK, "%s gave %s: %s", #call, portmem_status_name(asserted), \
                     portmem_last_error());                                                        \
    } while (0)

/* The call fails with `status`, and its message contains `words`. */
#define expect_refusal(call, status, words)                                                        \
    do {                                                                                           \
        portmem_status refused = (call);                                                           \
        cr_expect(refused == (status) && strstr(portmem_last_error(), words),                      \
                  "%s gave %s (\"%s\"), not %s (\"%s\")", #call, portmem_status_name(refused),     \
                  portmem_last_error(), portmem_status_name(status), words);                       \
    } while (0)

/* The test's context, made at first use. close_test_context() is the suite's `.fini`. */
portmem_context *test_context(void);
portmem_queue *test_queue(void);
void close_test_context(void);

/* How many kernels that context has compiled. */
int compiled_kernels(void);

/* The permissions in PORTMEM_TEST_MATH, `exact` (the default) or `tf32`. Trials start with them. */
uint32_t test_math(void);

/* Options with the engine and the permissions under test. */
portmem_plan_options test_plan_options(void);
portmem_plan_options test_plan_options_within(uint64_t workspace_limit_bytes);

/* The first of f64, f16 and bf16 that the engine under test has. */
portmem_dtype first_other_type(void);

/* One of three values, by PORTMEM_TEST_SCALE. */
int64_t by_scale(int64_t small, int64_t normal, int64_t large);

portmem_plan_info info_of(const portmem_plan *plan);
portmem_pool_stats test_pool_stats(void);

/* calloc() that never returns NULL. */
void *test_calloc(int64_t count, size_t size);

#endif
