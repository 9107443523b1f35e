/* Device buffers filled with poison, a NaN: a stray read spoils a result, and a stray write shows.
 */
#ifndef TESTS_SUPPORT_GUARDED_H
#define TESTS_SUPPORT_GUARDED_H

#include <portmem/buffer.h>
#include <stdbool.h>

typedef struct guarded {
    portmem_operand operand; /* between two guards */
    union {                  /* a copy of what lies at the operand */
        float *host;
        char *bytes;
    };
    int64_t count; /* of elements */
    portmem_dtype type;
} guarded;

/* `misalignment` elements more lie before the operand. The first makes floats. */
guarded guarded_create(int64_t floats, int64_t misalignment);
guarded guarded_create_typed(portmem_dtype type, int64_t count, int64_t misalignment);
void guarded_upload(const guarded *g);

/* Refreshes the host's copy, and asserts that the guards are intact. */
void guarded_download(const guarded *g);
void guarded_destroy(guarded *g);

/* One element of the host's copy. A value is rounded to nearest even. */
double guarded_get(const guarded *g, int64_t index);
void guarded_set(guarded *g, int64_t index, double value);
void guarded_poison(guarded *g, int64_t index);
bool guarded_is_poison(const guarded *g, int64_t index);

#endif
