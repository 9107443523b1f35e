#include "tests/support/guarded.h"

#include "tests/support/fixture.h"

#include <stdlib.h>

#define GUARD_FLOATS 256

static const uint32_t poison = 0x7fc0dead;

static int64_t floats_before(const guarded *g) {
    return (int64_t)(g->operand.offset_bytes / sizeof(float));
}

static uint64_t whole_bytes(const guarded *g) {
    return (uint64_t)(floats_before(g) + g->floats + GUARD_FLOATS) * sizeof(float);
}

bool is_poison(const float *value) {
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits == poison;
}

guarded guarded_create(int64_t floats, int64_t misalignment) {
    int64_t before = GUARD_FLOATS + misalignment, total = before + floats + GUARD_FLOATS;
    float *whole = test_calloc(total, sizeof(float));
    for (int64_t i = 0; i < total; i++)
        memcpy(&whole[i], &poison, sizeof poison);
    guarded g = {.operand.offset_bytes = (uint64_t)before * sizeof(float),
                 .host = whole + before,
                 .floats = floats};
    /* Oclgrind knows what is initialised only in a cl_mem that the host writes from its start. */
    portmem_buffer_options options =
        PORTMEM_BUFFER_OPTIONS(.flags = PORTMEM_BUFFER_DEDICATED, .tag = "test");
    assert_ok(
        portmem_buffer_allocate_with(test_queue(), whole_bytes(&g), &options, &g.operand.buffer));
    guarded_upload(&g);
    return g;
}

void guarded_upload(const guarded *g) {
    assert_ok(portmem_buffer_write(test_queue(), (portmem_operand){g->operand.buffer, 0},
                                   g->host - floats_before(g), whole_bytes(g)));
}

void guarded_download(const guarded *g) {
    assert_ok(portmem_buffer_read(test_queue(), g->host - floats_before(g),
                                  (portmem_operand){g->operand.buffer, 0}, whole_bytes(g)));
    for (int64_t i = -floats_before(g); i < g->floats + GUARD_FLOATS; i++) {
        if (i == 0)
            i = g->floats;
        if (!is_poison(&g->host[i]))
            cr_assert_fail("a store went astray, to element %ld of %ld", i, g->floats);
    }
}

void guarded_destroy(guarded *g) {
    if (!g->host)
        return;
    assert_ok(portmem_buffer_free(test_queue(), g->operand.buffer));
    free(g->host - floats_before(g));
    *g = (guarded){0};
}
