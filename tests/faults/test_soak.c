/* A long life of mixed operations ends with the memory that it had early on. */
#include "tests/faults/faults.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OPERATIONS 100000
#define SLOTS 32
#define QUEUES 3
#define MOST_BATCH 8
#define LENGTH 4
#define MIB (INT64_C(1) << 20)
/* What the driver's threads and allocator may add to the resident size: under 100 bytes a step. */
#define RESIDENT_SLACK_BYTES (6 * MIB)

typedef struct footprint {
    int64_t host_bytes, driver_objects, reserved_bytes, resident_bytes;
} footprint;

static rng random_state;
static portmem_queue *queues[QUEUES];
static portmem_buffer slots[SLOTS];

static int64_t pick(int64_t count) {
    return rng_between(&random_state, 0, count - 1);
}

static portmem_operand upload(portmem_queue *queue, const float *values, uint64_t bytes) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(queue, bytes, "operand", &operand.buffer));
    assert_ok(portmem_buffer_write(queue, operand, values, bytes));
    return operand;
}

/* Either operator gives y[2 i + j] = x[i] w[j]. */
static void compute(portmem_queue *queue) {
    float x[MOST_BATCH * LENGTH], w[2] = {1, (float)pick(9)}, y[2 * COUNT(x)] = {0};
    int64_t batch = 1 + pick(MOST_BATCH);
    for (size_t i = 0; i < COUNT(x); i++)
        x[i] = (float)pick(100);
    portmem_operand in = upload(queue, x, sizeof x), weight = upload(queue, w, sizeof w),
                    out = upload(queue, y, sizeof y);
    if (pick(2)) {
        portmem_plan *plan;
        portmem_gemm_desc desc = PORTMEM_GEMM_DESC(.m = batch * LENGTH, .n = 2, .k = 1);
        assert_ok(portmem_gemm_plan(test_context(), &desc, NULL, &plan));
        assert_ok(portmem_gemm_run(plan, queue, 1, 0,
                                   &PORTMEM_GEMM_ARGS(.a = in, .b = weight, .d = out)));
        portmem_plan_destroy(plan);
    } else {
        assert_ok(portmem_conv_transpose(
            queue,
            &PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = 1, .batch = batch, .in_channels = 1,
                                         .out_channels = 1, .input_size = {LENGTH},
                                         .kernel_size = {2}, .stride = {2}),
            NULL, &PORTMEM_CONV_TRANSPOSE_ARGS(.input = in, .weight = weight, .output = out)));
    }
    assert_ok(portmem_buffer_read(queue, y, out, sizeof y));
    int64_t wrong = 0;
    for (int64_t i = 0; i < 2 * batch * LENGTH; i++)
        wrong += y[i] != x[i / 2] * w[i % 2];
    cr_assert_eq(wrong, 0);
    assert_ok(portmem_buffer_free(queue, in.buffer));
    assert_ok(portmem_buffer_free(queue, weight.buffer));
    assert_ok(portmem_buffer_free(queue, out.buffer));
}

static void operate(void) {
    static const char *const tags[] = {NULL, "activations", "weights"};
    portmem_queue **queue = &queues[pick(QUEUES)];
    portmem_buffer *slot = &slots[pick(SLOTS)];
    int64_t choice = pick(100);
    if (choice < 20) {
        compute(*queue);
    } else if (choice < 80) {
        assert_ok(portmem_buffer_free(*queue, *slot));
        assert_ok(portmem_buffer_allocate(*queue, (uint64_t)pick(INT64_C(1) << pick(23)),
                                          tags[pick(COUNT(tags))], slot));
    } else if (choice < 88) {
        assert_ok(portmem_queue_wait(*queue, queues[pick(QUEUES)]));
    } else if (choice < 92) {
        cr_assert_neq(portmem_buffer_allocate(*queue, UINT64_MAX, "refused", &(portmem_buffer){0}),
                      PORTMEM_OK);
    } else if (choice < 96) {
        assert_ok(portmem_pool_step(test_context(), 1));
    } else if (choice < 99) {
        assert_ok(portmem_queue_destroy(*queue));
        assert_ok(portmem_queue_create(test_context(), queue));
    } else {
        assert_ok(portmem_pool_trim(test_context(), (uint64_t)pick(32 * MIB)));
    }
}

static int64_t resident_bytes(void) {
    char text[128] = "", *second;
    FILE *file = fopen("/proc/self/statm", "re");
    cr_assert(file && fgets(text, sizeof text, file));
    fclose(file);
    strtoll(text, &second, 10);
    return strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static footprint footprint_after(int64_t operations) {
    while (operations-- > 0)
        operate();
    for (size_t i = 0; i < SLOTS; i++) {
        assert_ok(portmem_buffer_free(test_queue(), slots[i]));
        slots[i] = 0;
    }
    for (size_t i = 0; i < QUEUES; i++) {
        assert_ok(portmem_queue_destroy(queues[i]));
        assert_ok(portmem_queue_create(test_context(), &queues[i]));
    }
    assert_ok(portmem_pool_trim(test_context(), 0));
    footprint now = {host_bytes_held(), driver_objects_held(),
                     (int64_t)test_pool_stats().reserved_bytes, resident_bytes()};
    cr_log_info("the library holds %" PRId64 " bytes and %" PRId64 " of the driver's objects; "
                "%" PRId64 " bytes are resident",
                now.host_bytes, now.driver_objects, now.resident_bytes);
    return now;
}

Test(soak, memory_stays_flat, .fini = close_test_context) {
    for (size_t i = 0; i < QUEUES; i++)
        assert_ok(portmem_queue_create(test_context(), &queues[i]));
    footprint early = footprint_after(OPERATIONS / 5), late = footprint_after(OPERATIONS * 4 / 5);
    cr_expect_eq(late.reserved_bytes, 0);
    cr_expect_leq(late.host_bytes, early.host_bytes);
    cr_expect_leq(late.driver_objects, early.driver_objects);
#ifndef __SANITIZE_ADDRESS__ /* which holds freed memory back */
    cr_expect_leq(late.resident_bytes, early.resident_bytes + RESIDENT_SLACK_BYTES);
#endif
}
