/* Packs a convolution's weights: see prepare_parameters.h. A work-item takes one vector. */
#pragma constants STORAGE PACKED_LANES ROW_K

#include "kernels/common/divide.h"
#include "kernels/cpu/prepare_parameters.h"
#include "kernels/element.h"

/* So many filters of each lane stay in the first cache while their taps are dealt out. */
#define CHANNELS_AT_ONCE 8

INLINE void pack_vector(GLOBAL element *to, GLOBAL const element *from, i64 stride, i32 lanes) {
    element vector[PACKED_LANES];
    UNROLL
    for (int l = 0; l < PACKED_LANES; l++)
        vector[l] = l < lanes ? from[l * stride] : narrow(0);
    UNROLL
    for (int l = 0; l < PACKED_LANES; l++)
        to[l * ROW_K] = vector[l];
}

KERNEL(1, 1)
cpu_conv_prepare(OPERAND(plain), OPERAND(prepared), i64 first_block,
                 cpu_prepare_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const cpu_prepare_parameters *p = &parameters;
    i64 group = first_block + BLOCK_INDEX;
    GLOBAL element *to = OPERAND_AS(element, prepared) + group * p->taps * p->packed_tap_stride;
    i64 vector = take_long_digit(&group, p->vectors);
    i32 lanes = p->all_lanes - (i32)(p->is_across_groups ? group : vector) * PACKED_LANES;
    GLOBAL const element *from =
        OPERAND_AS(element, plain) + group * p->group_stride + vector * p->vector_stride;
    NO_UNROLL
    for (i32 first = 0; first < p->in_channels; first += CHANNELS_AT_ONCE) {
        NO_UNROLL
        for (i64 tap = 0; tap < p->taps; tap++) {
            NO_UNROLL
            for (i32 c = first; c < min(first + CHANNELS_AT_ONCE, p->in_channels); c++)
                pack_vector(to + tap * p->packed_tap_stride + (i64)(c - c % ROW_K) * PACKED_LANES +
                                c % ROW_K,
                            from + c * p->channel_stride + tap, p->lane_stride, lanes);
        }
    }
}
