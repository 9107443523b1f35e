/* Strided arrays in host memory, and their way to and from packed memory. */
#ifndef TOOLS_ARRAY_H
#define TOOLS_ARRAY_H

#include "tools/failure.h"

#include <portmem/buffer.h>
#include <stdbool.h>

#define MAX_ARRAY_RANK 8
#define SHAPE_TEXT_BYTES 200

typedef struct array {
    char *data;
    portmem_dtype type;
    bool is_byte_swapped;
    int rank;
    int64_t shape[MAX_ARRAY_RANK];
    int64_t strides_bytes[MAX_ARRAY_RANK];
} array;

/* "(2, 3, 4)". It lives until the end of the enclosing block. */
#define SHAPE_TEXT(a) array_shape_text(a, (char[SHAPE_TEXT_BYTES]){0})
const char *array_shape_text(const array *a, char text[SHAPE_TEXT_BYTES]);

/* Sets packed strides, and gives the size. False if it overflows. */
bool array_pack(array *a, bool is_fortran_order, int64_t *bytes);

/* Views of the same elements. */
array array_with_leading_axis(array a);
array array_with_axis_last(array a, int axis);

/* Packed memory holds the elements in C order, as `type`. */
bool array_is_packed_as(const array *a, portmem_dtype type);
void array_to_packed(const array *from, portmem_dtype type, char *to);
void array_from_packed(char *from, portmem_dtype type, const array *to);

/* So does the buffer. They pass through a few MiB at a time. */
exit_status array_upload(portmem_queue *queue, const array *from, portmem_dtype type,
                         portmem_buffer to);
exit_status array_download(portmem_queue *queue, portmem_buffer from, portmem_dtype type,
                           const array *to);

#endif
