#include "tests/support/guarded.h"

#include "tests/support/fixture.h"
#include "tools/dtype.h"

#include <stdlib.h>

#define GUARD_ELEMENTS 256

/* A NaN in every type. */
static const uint16_t poison[] = {0x7ffd, 0x7ffd, 0x7ffd, 0x7ffd};

static char *find_element(const guarded *g, int64_t index) {
    return g->bytes + index * dtype_bytes(g->type);
}

static int64_t elements_before(const guarded *g) {
    return (int64_t)g->operand.offset_bytes / dtype_bytes(g->type);
}

static uint64_t whole_bytes(const guarded *g) {
    return g->operand.offset_bytes + (uint64_t)((g->count + GUARD_ELEMENTS) * dtype_bytes(g->type));
}

double guarded_get(const guarded *g, int64_t index) {
    return dtype_load(g->type, find_element(g, index));
}

void guarded_set(guarded *g, int64_t index, double value) {
    dtype_store(g->type, find_element(g, index), value);
}

void guarded_poison(guarded *g, int64_t index) {
    memcpy(find_element(g, index), poison, (size_t)dtype_bytes(g->type));
}

bool guarded_is_poison(const guarded *g, int64_t index) {
    return memcmp(find_element(g, index), poison, (size_t)dtype_bytes(g->type)) == 0;
}

guarded guarded_create(int64_t floats, int64_t misalignment) {
    return guarded_create_typed(PORTMEM_DTYPE_F32, floats, misalignment);
}

guarded guarded_create_typed(portmem_dtype type, int64_t count, int64_t misalignment) {
    guarded g = {.count = count, .type = type};
    g.operand.offset_bytes = (uint64_t)((GUARD_ELEMENTS + misalignment) * dtype_bytes(type));
    uint16_t *whole = test_calloc((int64_t)whole_bytes(&g), 1);
    for (uint64_t i = 0; i < whole_bytes(&g) / sizeof *whole; i++)
        whole[i] = poison[0];
    g.bytes = (char *)whole + g.operand.offset_bytes;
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
                                   g->bytes - g->operand.offset_bytes, whole_bytes(g)));
}

void guarded_download(const guarded *g) {
    assert_ok(portmem_buffer_read(test_queue(), g->bytes - g->operand.offset_bytes,
                                  (portmem_operand){g->operand.buffer, 0}, whole_bytes(g)));
    for (int64_t i = -elements_before(g); i < g->count + GUARD_ELEMENTS; i++) {
        if (i == 0)
            i = g->count;
        if (!guarded_is_poison(g, i))
            cr_assert_fail("a store went astray, to element %ld of %ld", i, g->count);
    }
}

void guarded_destroy(guarded *g) {
    if (!g->bytes)
        return;
    assert_ok(portmem_buffer_free(test_queue(), g->operand.buffer));
    free(g->bytes - g->operand.offset_bytes);
    *g = (guarded){0};
}
