/* Reorders plain weights into the panels that the microkernel reads. */
#ifndef PM_KERNELS_CPU_CONV_TRANSPOSE_PACK_H
#define PM_KERNELS_CPU_CONV_TRANSPOSE_PACK_H

#include "kernels/cpu/conv_transpose_parameters.h"
#include "kernels/cpu/microkernel.h"

#define PANEL_ROW_FLOATS (FOLD_TAPS * PANEL_CHANNELS)
#define PACK_PREFETCH_ROWS 4

/* Whole packed weights are [group][panel][taps along D, H, W][input channel][panel row]. */
INLINE i64 packed_panel_floats(const cpu_conv_transpose_parameters *p) {
    return (i64)p->axes[AXIS_D].taps * p->axes[AXIS_H].taps * p->axes[AXIS_W].taps *
           p->geometry.in_channels * PANEL_ROW_FLOATS;
}

/* The input channels that one block of a packing kernel takes. */
typedef struct pack_range {
    i32 group;
    i32 first;
    i32 end;
} pack_range;

INLINE pack_range locate_pack_range(const cpu_conv_transpose_parameters *p, i64 block) {
    i32 ranges = (p->geometry.in_channels + p->k_block_channels - 1) / p->k_block_channels;
    pack_range range = {(i32)(block / ranges), (i32)(block % ranges) * p->k_block_channels};
    range.end = min(range.first + p->k_block_channels, p->geometry.in_channels);
    return range;
}

INLINE GLOBAL const element *plain_filter(const conv_geometry *g, GLOBAL const element *weights,
                                          i32 group, i32 in_channel, i32 out_channel) {
    i64 row = (i64)group * g->in_channels + in_channel;
    return weights + g->weight_first + (row * g->out_channels + out_channel) * g->filter_stride;
}

/* Input channels lie too far apart for the hardware to see the next one coming. */
INLINE void prefetch_filters(const conv_geometry *g, GLOBAL const element *filters, i64 stride) {
    GLOBAL const element *later = filters + PACK_PREFETCH_ROWS * g->out_channels * g->filter_stride;
    i64 step = max(stride, (i64)CPU_CACHE_LINE_FLOATS);
    NO_UNROLL
    for (i64 i = 0; i < PANEL_CHANNELS * stride; i += step)
        PREFETCH(later + i);
}

#if ALONG_CHANNELS && !IS_F64
#if IS_HALF
#define PAIR uint
#else
#define PAIR ulong
#endif
typedef PAIR unaligned_pair __attribute__((aligned(2)));

/* LANES filters, two neighbouring taps to a load. The last pair may overlap the one before. */
INLINE void pack_pairs(PANEL real *row, GLOBAL const element *filters, i64 filter_stride) {
    UNROLL
    for (int next = 0; next < FOLD_TAPS; next += 2) {
        const int tap = next + 1 < FOLD_TAPS ? next : next - 1;
        union {
            PAIR pairs[LANES];
            element halves[2][LANES];
        } taps;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            taps.pairs[lane] =
                *(GLOBAL const unaligned_pair *)(filters + lane * filter_stride + tap);
        vec low = widen_vec(taps.halves[0]), high = widen_vec(taps.halves[1]);
        VEC_AT(PANEL, row + tap * PANEL_CHANNELS) = (vec)(low.even, high.even);
        VEC_AT(PANEL, row + (tap + 1) * PANEL_CHANNELS) = (vec)(low.odd, high.odd);
    }
}
#endif

/* One input channel's weights. Beyond `channels`, the last one repeats; its accumulators are never
 * stored.
 */
INLINE void pack_row(PANEL real *row, GLOBAL const element *filters, i64 filter_stride,
                     i32 channels) {
#if ALONG_CHANNELS && !IS_F64 && FOLD_TAPS > 1
    if (channels >= PANEL_CHANNELS) {
        NO_UNROLL
        for (i32 c = 0; c < PANEL_CHANNELS; c += LANES)
            pack_pairs(row + c, filters + c * filter_stride, filter_stride);
        return;
    }
#elif ALONG_CHANNELS && FOLD_TAPS == 1
    if (channels >= PANEL_CHANNELS && filter_stride == 1) {
        UNROLL
        for (int c = 0; c < PANEL_CHANNELS; c += LANES)
            VEC_AT(PANEL, row + c) = load_vec(filters + c);
        return;
    }
#endif
    NO_UNROLL
    for (i32 c = 0; c < PANEL_CHANNELS; c++) {
        UNROLL
        for (int tap = 0; tap < FOLD_TAPS; tap++)
            row[tap * PANEL_CHANNELS + c] = widen(filters[tap]);
        filters += c + 1 < channels ? filter_stride : 0;
    }
}

#endif
