#include "api/stream/boxes.h"

#include "base/arithmetic.h"

#include <string.h>

typedef struct pm_host_axis host_axis;

static bool is_whole(const host_axis *axis) {
    return axis->begin == 0 && axis->size == axis->array_size;
}

pm_host_box pm_host_box_make(const void *data, const pm_nest_array *array, const pm_box *box,
                             int64_t element_bytes) {
    pm_host_box made = {.data = (char *)data, .element_bytes = element_bytes};
    for (int i = 0; i < array->rank; i++) {
        int64_t size = array->axes[i].size;
        host_axis axis = {box->begin[i], box->size[i], size,
                          size > 1 ? array->axes[i].stride * element_bytes : 0};
        if (is_whole(&axis) && size == 1)
            continue;
        host_axis *outer = made.rank > 0 ? &made.axes[made.rank - 1] : NULL;
        if (outer && is_whole(&axis) && axis.stride_bytes > 0 &&
            outer->stride_bytes == axis.stride_bytes * size)
            *outer = (host_axis){outer->begin * size, outer->size * size, outer->array_size * size,
                                 axis.stride_bytes};
        else
            made.axes[made.rank++] = axis;
    }
    if (made.rank == 0)
        made.axes[made.rank++] = (host_axis){0, 1, 1, element_bytes};
    return made;
}

/* Inlined with a constant size, so that an element is one move. */
static inline void copy_elements(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                 int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

static void copy_run(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t size) {
    if (to_stride == size && from_stride == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == sizeof(uint16_t))
        copy_elements(to, to_stride, from, from_stride, count, sizeof(uint16_t));
    else if (size == sizeof(uint32_t))
        copy_elements(to, to_stride, from, from_stride, count, sizeof(uint32_t));
    else
        copy_elements(to, to_stride, from, from_stride, count, sizeof(uint64_t));
}

/* `count` elements along the last axis, from the box's element at `index`. */
static void move_row(const pm_host_box *box, const int64_t *index, int64_t count, char *packed,
                     bool is_gather) {
    const host_axis *last = &box->axes[box->rank - 1];
    int64_t size = box->element_bytes, offset = 0, start = last->begin + index[box->rank - 1];
    int64_t before = pm_max(0, -start), inside = pm_min(count, last->array_size - start) - before;
    for (int i = 0; i < box->rank - 1 && inside > 0; i++) {
        int64_t at = box->axes[i].begin + index[i];
        if (at < 0 || at >= box->axes[i].array_size)
            inside = 0;
        else
            offset += at * box->axes[i].stride_bytes;
    }
    if (is_gather && inside < count)
        memset(packed, 0, (size_t)(count * size));
    if (inside <= 0)
        return;
    char *host = box->data + offset + (start + before) * last->stride_bytes;
    packed += before * size;
    if (is_gather)
        copy_run(packed, size, host, last->stride_bytes, inside, size);
    else
        copy_run(host, last->stride_bytes, packed, size, inside, size);
}

static void move(const pm_host_box *box, int64_t offset_bytes, int64_t bytes, char *packed,
                 bool is_gather) {
    int last = box->rank - 1;
    int64_t index[PM_NEST_RANK] = {0}, rest = offset_bytes / box->element_bytes;
    for (int i = last; i >= 0; rest /= box->axes[i--].size)
        index[i] = rest % box->axes[i].size;
    for (int64_t left = bytes / box->element_bytes; left > 0;) {
        int64_t count = pm_min(left, box->axes[last].size - index[last]);
        move_row(box, index, count, packed, is_gather);
        packed += count * box->element_bytes;
        left -= count;
        index[last] = 0;
        for (int i = last - 1; i >= 0 && ++index[i] == box->axes[i].size; i--)
            index[i] = 0;
    }
}

void pm_host_box_gather(const pm_host_box *box, int64_t offset_bytes, int64_t bytes, char *to) {
    move(box, offset_bytes, bytes, to, true);
}

void pm_host_box_scatter(const pm_host_box *box, int64_t offset_bytes, int64_t bytes, char *from) {
    move(box, offset_bytes, bytes, from, false);
}
