/* What the planner tells the cpu engine's convolution kernels, and their records in local memory.
 */
#ifndef PM_KERNELS_CPU_CONV_TRANSPOSE_PARAMETERS_H
#define PM_KERNELS_CPU_CONV_TRANSPOSE_PARAMETERS_H

#include "kernels/common/conv_geometry.h"

/* Where the width's taps are folded into the microkernel, that axis has one phase and one tap
 * here. */
typedef struct cpu_transposed_axis {
    i32 positions; /* ceil(output / stride) */
    i32 tile;      /* positions in a tile */
    i32 tiles;
    i32 phases; /* those that are computed: from `first_phase` on, modulo the stride */
    i32 first_phase;
    i32 unused;
    i32 taps;
    i32 k_block_taps; /* in one K block of the sum */
    /* Tap t serves phase r if (r + padding) is a multiple of `common`, and
     * t = (r + padding) / common * inverse, modulo stride / common. */
    i32 common;
    i32 inverse;
} cpu_transposed_axis;

/* With SPANS_PHASES, a panel holds neighbouring phases of the width, of one output channel. They
 * must have as many taps, read the same inputs and end at the same position. Three cuts part them
 * into such spans, and the width's `phases` counts the panels of all spans. */
#define CPU_PHASE_SPANS 4

typedef struct cpu_conv_transpose_parameters {
    conv_geometry geometry;
    cpu_transposed_axis axes[AXES];
    i64 sample_tiles;
    i64 columns; /* a column is one panel of output channels in one phase */
    i64 task_columns;
    i64 column_ranges;
    i64 k_blocks;
    i32 tile_samples;
    i32 panels; /* in a group */
    i32 k_block_channels;
    i32 taps_per_acc;
    i32 span_ends[CPU_PHASE_SPANS];
    /* Where each part of local memory starts, in bytes from its first cache line. */
    i32 slots_at;
    i32 taps_at;
    i32 acc_at;
    i32 panel_at;
} cpu_conv_transpose_parameters;

/* The positions that one row of the microkernel computes: one, or a vector's worth. */
typedef struct cpu_slot {
    i64 output_offset; /* of its first position, at phase 0 and channel 0 */
    i32 start;         /* of its first position, in the staged tile */
    i32 is_whole;      /* it lies within one row, and all of its outputs exist */
    i32 sample;        /* of its first position, from the tile's corner */
    i32 at[AXES];
    i32 low[AXES]; /* in a block's first slot: the box of all the block's positions */
    i32 high[AXES];
} cpu_slot;

/* One tap of the current column. */
typedef struct cpu_tap {
    i64 panel_offset;
    i64 weight_offset; /* in a plain filter */
    i32 start;         /* added to a slot's */
    i32 first[AXES];   /* the tile's positions that it gives a real input */
    i32 last[AXES];
    i32 unused;
} cpu_tap;

#define CPU_CACHE_LINE_BYTES 64
#define CPU_CACHE_LINE_FLOATS 16

/* Whether a block of so many channels along positions can store them side by side. */
#define CPU_TURNS_CHANNELS(channels) ((channels) > 1 && ((channels) & ((channels)-1)) == 0)

/* Channels are staged in bundles, whose members lie side by side. Where inputs are broadcast, a
 * bundle fills a cache line, which then serves many steps of the inner loop. */
#define CPU_BUNDLE_CHANNELS(along_channels) ((along_channels) ? CPU_CACHE_LINE_FLOATS : 1)

/* The floats of a bundle: an odd number of cache lines, so that bundles spread over the cache's
 * sets, with room for the last vector to run over. */
#define CPU_BUNDLE_PITCH(floats, slot_positions)                                                   \
    ((((floats) + (slot_positions) + CPU_CACHE_LINE_FLOATS - 2) / CPU_CACHE_LINE_FLOATS | 1) *     \
     CPU_CACHE_LINE_FLOATS)

#endif
