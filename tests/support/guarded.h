/* Device buffers filled with poison, a NaN: a stray read spoils a result, and a stray write shows.
 */
#ifndef TESTS_SUPPORT_GUARDED_H
#define TESTS_SUPPORT_GUARDED_H

#include <portmem/buffer.h>
#include <stdbool.h>

typedef struct guarded {
    portmem_operand operand; /* between two guards */
    float *host;             /* a copy of what lies at the operand */
    int64_t floats;
} guarded;

/* `misalignment` floats more lie before the operand. */
guarded guarded_create(int64_t floats, int64_t misalignment);
void guarded_upload(const guarded *g);

/* Refreshes `host`, and asserts that the guards are intact. */
void guarded_download(const guarded *g);
void guarded_destroy(guarded *g);

bool is_poison(const float *value);

#endif
