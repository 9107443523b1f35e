/* Cuts a correlation (kernels/cpu/correlation_parameters.h) into tiles, chunks and tasks. */
#ifndef PM_PLANNER_CPU_CORRELATION_TILING_H
#define PM_PLANNER_CPU_CORRELATION_TILING_H

#include "kernels/cpu/correlation_catalogue.h"
#include "planner/schedule.h"

typedef struct pm_correlation {
    correlation_parameters parameters;
    pm_cpu_block block;
    bool is_across_groups, is_along_width;
    /* The rest, and the parameters' tiles, pitches and places, follow from the search. */
    int64_t extents[AXES]; /* of one piece of the staged source */
    int64_t pieces;
    int64_t local_bytes;
    int64_t tasks; /* for each slice */
    int64_t workspace_bytes;
    double cost;
} pm_correlation;

/* How many groups the tasks count, and how many vectors each has. */
int64_t pm_correlation_groups(const pm_correlation *c);
int64_t pm_correlation_vectors(const pm_correlation *c);

/* The points of a tile or a chunk. */
int64_t pm_correlation_points(const correlation_space *space);

/* Finds the cheapest tiling that it can. False if not even one point fits local memory. */
bool pm_correlation_find_tiling(pm_correlation *c, const portmem_device_info *device,
                                uint64_t workspace_limit_bytes);

/* The model, in about a core's cycles: the work of all tasks, and that of a second pass. */
double pm_correlation_work(const pm_correlation *c);
double pm_correlation_slicing_work(const pm_correlation *c, int64_t slices);

#endif
