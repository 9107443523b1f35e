/* Chooses how to cut a nest under a budget. */
#ifndef PM_PLANNER_STREAM_SEARCH_H
#define PM_PLANNER_STREAM_SEARCH_H

#include "planner/stream/nest.h"

#include <portmem/device.h>

typedef struct pm_stream_limits {
    const portmem_device_info *device; /* no box may pass its largest allocation */
    int64_t alignment_bytes;           /* each buffer takes a multiple of it */
    int64_t budget_bytes;              /* for all buffers */
} pm_stream_limits;

/* What a cut's buffers take together. INT64_MAX if one of them is too large for the device. */
int64_t pm_cut_device_bytes(const pm_nest *nest, const pm_cut *cut, const pm_stream_limits *limits);

/* The cut that takes the least, whatever the budget. */
pm_cut pm_cut_smallest(const pm_nest *nest, const pm_stream_limits *limits);

/* The cut within the budget that a model expects to be fastest. The smallest must fit. */
pm_cut pm_cut_choose(const pm_nest *nest, const pm_stream_limits *limits);

#endif
