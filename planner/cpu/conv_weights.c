#include "planner/cpu/conv_weights.h"

#include "kernels/cpu/prepare_parameters.h"
#include "planner/cpu/limits.h"

#include <string.h>

#define ALIASING_BYTES 2048

bool pm_cpu_runs_across_groups(const conv_geometry *geometry, int32_t lanes) {
    return pm_min(geometry->groups, lanes) > 2 * (int64_t)geometry->out_channels;
}

pm_cpu_weights pm_cpu_lay_out_weights(const pm_conv_problem *problem, bool in_pairs,
                                      const portmem_device_info *device) {
    const conv_geometry *g = &problem->geometry;
    int32_t lanes = pm_cpu_type_lanes(device, problem->type);
    bool is_conv = problem->direction == PM_CONV;
    bool is_across_groups = is_conv && pm_cpu_runs_across_groups(g, lanes);
    if (!is_across_groups && 2 * g->out_channels <= lanes)
        lanes = 1;
    int64_t out_stride = g->filter_stride * (is_conv ? g->in_channels : 1);
    int64_t group_stride = g->filter_stride * g->in_channels * g->out_channels;
    int64_t groups = pm_ceil_div(g->groups, is_across_groups ? lanes : 1);
    cpu_prepare_parameters p = {
        .group_stride = pm_saturating_mul(group_stride, is_across_groups ? lanes : 1),
        .vector_stride = pm_saturating_mul(out_stride, is_across_groups ? 1 : lanes),
        .lane_stride = is_across_groups ? group_stride : out_stride,
        .channel_stride = g->filter_stride * (is_conv ? 1 : g->out_channels),
        .taps = g->filter_stride,
        .in_channels = g->in_channels,
        .vectors = (i32)pm_ceil_div(g->out_channels, is_across_groups ? 1 : lanes),
        .all_lanes = is_across_groups ? g->groups : g->out_channels,
        .is_across_groups = is_across_groups,
    };
    pm_cpu_weights weights = {.lanes = lanes, .tap_stride = (int64_t)g->in_channels * lanes};
    /* Taps that lie a large power of two apart would all compete for the same sets of a cache. */
    if (p.taps > 1 && weights.tap_stride * pm_dtype_bytes(problem->type) % ALIASING_BYTES == 0)
        weights.tap_stride += CPU_CACHE_LINE_BYTES / pm_dtype_bytes(problem->type);
    p.packed_tap_stride = weights.tap_stride;
    weights.vector_stride = pm_saturating_mul(weights.tap_stride, p.taps);
    weights.group_stride = pm_saturating_mul(weights.vector_stride, p.vectors);
    int64_t bytes = pm_saturating_mul(weights.group_stride, groups * pm_dtype_bytes(problem->type));
    weights.bytes =
        (uint64_t)pm_round_up(pm_min(bytes, INT64_MAX / 2), PORTMEM_WORKSPACE_ALIGNMENT_BYTES);
    pm_step_init(&weights.packing, &pm_cpu_conv_prepare, &p, 1, groups * p.vectors);
    pm_step_define(&weights.packing, "STORAGE", problem->type);
    pm_step_define(&weights.packing, "PACKED_LANES", lanes);
    pm_step_define(&weights.packing, "ROW_K", in_pairs ? 2 : 1);
    weights.packing.blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    return weights;
}

bool pm_cpu_reads_prepared(const pm_schedule *schedule, const pm_cpu_weights *weights) {
    const pm_step *own = &schedule->prepare, *other = &weights->packing;
    return own->variant.program == other->variant.program &&
           strcmp(own->variant.defines, other->variant.defines) == 0 &&
           memcmp(own->parameters, other->parameters, sizeof(cpu_prepare_parameters)) == 0;
}

/* As a depthwise layer with one long filter for each input channel. */
pm_cpu_weights pm_cpu_copy_weights(const pm_conv_problem *problem,
                                   const portmem_device_info *device) {
    const conv_geometry *g = &problem->geometry;
    pm_conv_problem rows = {.direction = PM_CONV_TRANSPOSE,
                            .type = problem->type,
                            .geometry = {.groups = g->groups * g->in_channels,
                                         .in_channels = 1,
                                         .out_channels = 1,
                                         .filter_stride = g->filter_stride * g->out_channels}};
    return pm_cpu_lay_out_weights(&rows, false, device);
}
