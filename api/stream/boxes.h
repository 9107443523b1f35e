/* Copies between a box of a strided host array and packed memory. */
#ifndef PM_API_STREAM_BOXES_H
#define PM_API_STREAM_BOXES_H

#include "planner/stream/nest.h"

/* Axes along which the box and the array both run on are merged. */
typedef struct pm_host_box {
    char *data; /* the array's */
    int64_t element_bytes;
    int rank;
    struct pm_host_axis {
        int64_t begin;
        int64_t size;
        int64_t array_size;
        int64_t stride_bytes;
    } axes[PM_NEST_RANK];
} pm_host_box;

pm_host_box pm_host_box_make(const void *data, const pm_nest_array *array, const pm_box *box,
                             int64_t element_bytes);

/* These move `bytes` of the packed box, from `offset_bytes`. Outside the array a gather gives
 * zeros, and a scatter writes nothing. */
void pm_host_box_gather(const pm_host_box *box, int64_t offset_bytes, int64_t bytes, char *to);
void pm_host_box_scatter(const pm_host_box *box, int64_t offset_bytes, int64_t bytes, char *from);

#endif
