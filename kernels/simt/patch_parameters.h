/* What the planner passes to the kernels of the strided convolution and of the gradients.
 *
 * Both multiply the matrix of *patches*, which is never stored. It has an entry for each *position*
 * (a sample and a point of the grid) and each *term* (a channel and a tap): the value of the
 * *image* at position * stride + tap * dilation - padding, or zero outside it.
 *
 *     convolution:        grid[position][column] = sum over terms of patches * filter
 *     weights' gradient:  filter[term][column]   = sum over positions of patches * grid
 *
 * So one of the two numbers the rows of the output, and the other its depth. The dense tensor that
 * is read is the *factor*. Strides count elements. */
#ifndef PM_KERNELS_SIMT_PATCH_PARAMETERS_H
#define PM_KERNELS_SIMT_PATCH_PARAMETERS_H

#include "kernels/simt/parameters.h"

typedef struct patch_axis {
    i64 image_stride;
    i64 grid_stride;
    i64 filter_stride;
    simt_divisor positions;
    simt_divisor taps;
    simt_divisor dilation;
    i32 size; /* of the image */
    i32 stride;
    i32 padding;
    /* The axis has two fields in a key, each of tap_bits and a guard: see patch_entry.h. */
    i32 key_shift;
    i32 tap_bits;
} patch_axis;

/* Where a dense tensor's columns lie. */
typedef struct patch_columns {
    i64 first;
    i64 stride;
    i64 group_stride;
} patch_columns;

/* A block's number holds, least first: its column tile, its set of groups, its slice of the depth,
 * and its row tile. */
typedef struct simt_patches {
    i32 accumulates; /* first, where a run writes it */
    i32 relu;
    patch_axis axes[AXES];
    patch_columns factor;
    patch_columns output;
    i64 image_batch_stride;
    i64 image_channel_stride;
    i64 image_group_stride;
    i64 grid_batch_stride;
    i64 filter_channel_stride;
    i64 output_slice_stride;
    i64 rows;
    i64 depth;
    i64 slice_depth;
    /* A term's least digit: all channels, or else 1, and the channel is its greatest digit. */
    simt_divisor inner_channels;
    simt_divisor column_tiles;
    simt_divisor group_sets;
    simt_divisor slices;
    i32 columns; /* of one group */
    i32 groups;
    i32 first_axis; /* those before it have one position, one tap and no padding */
    u32 key_guards;
    i32 part_chunks;      /* the tiled kernel adds its sums to the output after this many chunks */
    i32 is_final;         /* 0 for the partial sums of slices */
    i32 output_has_quads; /* if the operand is aligned, so is each quad, and none is partial */
} simt_patches;

/* In a term's key, above the fields of the axes. */
#define PATCH_KEY_EXISTS 0x80000000u

/* The words of an entry in shared memory. */
#define PATCH_NARROW_ENTRY_WORDS 3
#define PATCH_WIDE_ENTRY_WORDS 8

/* The terms whose weights the direct convolution stages at once, where its lanes differ in group.
 */
#define PATCH_GROUPED_CHUNK 32

/* The sums that the threads of the direct gradient add together at once. */
#define PATCH_TEAM_SUMS 16

#endif
