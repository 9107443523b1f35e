/* Copies a tile's input, from any layout, into local memory. What lies outside becomes zero. */
#ifndef PM_KERNELS_CPU_CONV_STAGE_H
#define PM_KERNELS_CPU_CONV_STAGE_H

#include "kernels/cpu/conv_tile.h"

#define STAGE_PREFETCH_CHANNELS 2

/* One row of `width` positions, of several channels. */
INLINE void gather_row(SHARED float *to, i32 to_pitch, GLOBAL const float *from, i64 channel_stride,
                       i64 width_stride, i32 channels, i32 width) {
    i32 quad_channels = channel_stride == 1 ? channels & ~3 : 0, quad_width = width & ~3;
    NO_UNROLL
    for (i32 c = 0; c < quad_channels; c += 4) {
        NO_UNROLL
        for (i32 w = 0; w < quad_width; w += 4)
            transpose_quads(to + c * to_pitch + w, to_pitch, from + c + w * width_stride,
                            width_stride);
    }
    NO_UNROLL
    for (i32 c = quad_width == width ? quad_channels : 0; c < channels; c++) {
        NO_UNROLL
        for (i32 w = c < quad_channels ? quad_width : 0; w < width; w++)
            to[c * to_pitch + w] = from[c * channel_stride + w * width_stride];
    }
}

/* Copies a box of `count` inputs: of one channel if its rows are contiguous, else of `channels`. */
INLINE void copy_box(const conv_geometry *g, const conv_tile *tile, SHARED float *to,
                     GLOBAL const float *from, const i32 *count, i32 channels) {
    i64 width_stride = g->axes[AXIS_W].input_stride;
    NO_UNROLL
    for (i32 n = 0; n < tile->samples; n++) {
        NO_UNROLL
        for (i32 d = 0; d < count[AXIS_D]; d++) {
            SHARED float *row = to + n * tile->sample_pitch + d * tile->pitch[AXIS_D];
            GLOBAL const float *source =
                from + n * g->input_batch_stride + d * g->axes[AXIS_D].input_stride;
            NO_UNROLL
            for (i32 h = 0; h < count[AXIS_H]; h++) {
                if (width_stride == 1) {
                    NO_UNROLL
                    for (i32 w = 0; w < count[AXIS_W]; w += CPU_CACHE_LINE_FLOATS)
                        PREFETCH(source + STAGE_PREFETCH_CHANNELS * g->input_channel_stride + w);
                    copy_in(row, source, count[AXIS_W]);
                } else {
                    gather_row(row, tile->channel_pitch, source, g->input_channel_stride,
                               width_stride, channels, count[AXIS_W]);
                }
                row += tile->pitch[AXIS_H];
                source += g->axes[AXIS_H].input_stride;
            }
        }
    }
}

INLINE void stage_input(const conv_geometry *g, const conv_tile *tile, const conv_chunk *chunk,
                        GLOBAL const float *input, SHARED float *staged) {
    i64 channel = (i64)tile->group * g->in_channels + chunk->first_channel;
    i64 from = tile->first_sample * g->input_batch_stride + channel * g->input_channel_stride;
    i32 to = 0, count[AXES];
    bool is_inside = true, is_outside = false;
    UNROLL
    for (int a = 0; a < AXES; a++) {
        i32 corner = tile->origin[a] + chunk->first_shift[a], first = max(corner, 0);
        count[a] = (i32)min((i64)corner + tile->staged[a], (i64)g->axes[a].input) - first;
        is_inside &= count[a] == tile->staged[a];
        is_outside |= count[a] <= 0;
        from += first * g->axes[a].input_stride;
        to += min(first - corner, tile->staged[a]) * tile->pitch[a];
    }
    /* The spare floats after a channel are cleared too: a stray denormal there would be slow. */
    i32 first_cleared = is_inside ? tile->samples * tile->sample_pitch / LANES * LANES : 0;
    i32 together = g->axes[AXIS_W].input_stride == 1 ? 1 : CPU_CACHE_LINE_FLOATS;
    NO_UNROLL
    for (i32 c = 0; c < chunk->channels; c += together) {
        i32 channels = min(together, chunk->channels - c);
        NO_UNROLL
        for (i32 cleared = c; cleared < c + channels; cleared++) {
            NO_UNROLL
            for (i32 i = first_cleared; i < tile->channel_pitch; i += LANES)
                VEC_AT(SHARED, staged + cleared * tile->channel_pitch + i) = 0;
        }
        if (!is_outside)
            copy_box(g, tile, staged + c * tile->channel_pitch + to,
                     input + from + c * g->input_channel_stride, count, channels);
    }
}

#endif
