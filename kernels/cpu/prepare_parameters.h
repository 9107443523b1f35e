/* Packs plain weights as [group][vector][tap][input channel][lane], in their own type. The lanes
 * are output channels; or groups, and then a "group" here is a vector's worth of them, and a
 * "vector" one output channel. Lanes that do not exist hold zeros. With a ROW_K of 2,
 * each lane holds two neighbouring input channels, as in pairs.h. */
#ifndef PM_KERNELS_CPU_PREPARE_PARAMETERS_H
#define PM_KERNELS_CPU_PREPARE_PARAMETERS_H

#include "kernels/types.h"

typedef struct cpu_prepare_parameters {
    /* In the plain weights, whose taps are neighbours. */
    i64 group_stride;
    i64 vector_stride;
    i64 lane_stride;
    i64 channel_stride;
    i64 taps;
    i64 packed_tap_stride; /* it may leave a gap, which nothing reads */
    i32 in_channels;
    i32 vectors;
    i32 all_lanes; /* the output channels of a group, or the groups */
    i32 is_across_groups;
} cpu_prepare_parameters;

#endif
