#include "tools/array.h"

#include "tools/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIECE_ELEMENTS ((int64_t)1 << 20)

const char *array_shape_text(const array *a, char text[SHAPE_TEXT_BYTES]) {
    int used = snprintf(text, SHAPE_TEXT_BYTES, "(");
    for (int i = 0; i < a->rank; i++)
        used += snprintf(text + used, (size_t)(SHAPE_TEXT_BYTES - used), "%s%" PRId64,
                         i ? ", " : "", a->shape[i]);
    snprintf(text + used, (size_t)(SHAPE_TEXT_BYTES - used), ")");
    return text;
}

bool array_pack(array *a, bool is_fortran_order, int64_t *bytes) {
    int64_t stride = dtype_bytes(a->type);
    bool is_empty = false;
    for (int i = 0; i < a->rank; i++) {
        int axis = is_fortran_order ? i : a->rank - 1 - i;
        a->strides_bytes[axis] = stride;
        is_empty |= a->shape[axis] == 0;
        if (a->shape[axis] > 0 && __builtin_mul_overflow(stride, a->shape[axis], &stride))
            return false;
    }
    *bytes = is_empty ? 0 : stride;
    return true;
}

array array_with_leading_axis(array a) {
    for (int i = a.rank++; i > 0; i--) {
        a.shape[i] = a.shape[i - 1];
        a.strides_bytes[i] = a.strides_bytes[i - 1];
    }
    a.shape[0] = 1;
    a.strides_bytes[0] = 0;
    return a;
}

array array_with_axis_last(array a, int axis) {
    array moved = a;
    for (int i = axis; i < a.rank; i++) {
        int from = i + 1 < a.rank ? i + 1 : axis;
        moved.shape[i] = a.shape[from];
        moved.strides_bytes[i] = a.strides_bytes[from];
    }
    return moved;
}

static int64_t count_elements(const array *a) {
    int64_t count = 1;
    for (int i = 0; i < a->rank; i++)
        count *= a->shape[i];
    return count;
}

bool array_is_packed_as(const array *a, portmem_dtype type) {
    int64_t stride = dtype_bytes(type);
    for (int i = a->rank - 1; i >= 0; stride *= a->shape[i--])
        if (a->shape[i] > 1 && a->strides_bytes[i] != stride)
            return false;
    return a->type == type && !a->is_byte_swapped;
}

static double load_element(const array *a, const char *at) {
    if (!a->is_byte_swapped)
        return dtype_load(a->type, at);
    char native[sizeof(double)];
    for (int64_t i = 0, size = dtype_bytes(a->type); i < size; i++)
        native[i] = at[size - 1 - i];
    return dtype_load(a->type, native);
}

/* Converts `count` elements, from the `first` in C order, between the array and a packed piece. */
static void convert_piece(const array *a, int64_t first, int64_t count, char *piece,
                          portmem_dtype type, bool is_upload) {
    int last = a->rank - 1;
    int64_t piece_step = dtype_bytes(type);
    for (int64_t index = first, end = first + count; index < end;) {
        char *at = a->data;
        int64_t rest = index;
        for (int i = last; i >= 0; rest /= a->shape[i--])
            at += rest % a->shape[i] * a->strides_bytes[i];
        int64_t row_end = index - index % a->shape[last] + a->shape[last];
        for (; index < row_end && index < end; index++) {
            if (is_upload)
                dtype_store(type, piece, load_element(a, at));
            else
                dtype_store(a->type, at, dtype_load(type, piece));
            at += a->strides_bytes[last];
            piece += piece_step;
        }
    }
}

void array_to_packed(const array *from, portmem_dtype type, char *to) {
    convert_piece(from, 0, count_elements(from), to, type, true);
}

void array_from_packed(char *from, portmem_dtype type, const array *to) {
    convert_piece(to, 0, count_elements(to), from, type, false);
}

static exit_status transfer(portmem_queue *queue, const array *a, portmem_dtype type,
                            portmem_buffer buffer, bool is_upload) {
    int64_t total = count_elements(a), size = dtype_bytes(type);
    bool is_direct = array_is_packed_as(a, type);
    char *staging = is_direct ? NULL : malloc((size_t)(PIECE_ELEMENTS * size));
    if (!is_direct && !staging)
        return FAIL(EXIT_OTHER, "the host is out of memory");
    portmem_status status = PORTMEM_OK;
    for (int64_t first = 0; first < total && status == PORTMEM_OK; first += PIECE_ELEMENTS) {
        int64_t count = total - first < PIECE_ELEMENTS ? total - first : PIECE_ELEMENTS;
        portmem_operand place = {buffer, (uint64_t)(first * size)};
        char *piece = is_direct ? a->data + first * size : staging;
        if (is_upload && !is_direct)
            convert_piece(a, first, count, piece, type, true);
        status = is_upload ? portmem_buffer_write(queue, place, piece, (uint64_t)(count * size))
                           : portmem_buffer_read(queue, piece, place, (uint64_t)(count * size));
        if (!is_upload && !is_direct && status == PORTMEM_OK)
            convert_piece(a, first, count, piece, type, false);
    }
    free(staging);
    return from_library(status);
}

exit_status array_upload(portmem_queue *queue, const array *from, portmem_dtype type,
                         portmem_buffer to) {
    return transfer(queue, from, type, to, true);
}

exit_status array_download(portmem_queue *queue, portmem_buffer from, portmem_dtype type,
                           const array *to) {
    return transfer(queue, to, type, from, false);
}
