/* What the planner passes to the simt kernels. Strides count elements. */
#ifndef PM_KERNELS_SIMT_PARAMETERS_H
#define PM_KERNELS_SIMT_PARAMETERS_H

#include "kernels/common/conv_geometry.h"

/* A column is an output channel. Where no two taps share an output, it is a channel and a tap of
 * each axis; these are the digits of its number, least first. The channel may take two. */
#define SIMT_DIGITS (2 + AXES)

typedef struct simt_digit {
    i64 output_stride;
    i64 weight_stride;
    fast_divisor radix;
    i32 channel_step; /* 0 in a tap's digit */
} simt_digit;

/* The depth or the height at stride 2, where a thread of the direct kernel owns both phases. At
 * step i of the walk, a phase has tap first_tap + phase + 2i, if the filter has that one. The
 * axis's strides of the output and the weights are then those of two phases. The axis starts `crop`
 * outputs before the tensor does, if that lets both phases read the same inputs. */
typedef struct simt_outer_fold {
    i32 first_tap;
    i32 taps;
    i32 crop;
} simt_outer_fold;

/* A block's number holds, least first: its column tile, its phases, its split of the input
 * channels, its group, and its tile of positions. */
typedef struct simt_conv_transpose_parameters {
    epilogue_parameters epilogue;
    phase_axis axes[AXES];
    simt_digit digits[SIMT_DIGITS];
    simt_outer_fold outer_folds[AXIS_W];
    i64 batch;
    i64 input_batch_stride;
    i64 input_channel_stride;
    i64 output_batch_stride;
    i64 output_group_stride;
    i64 output_split_stride;
    i64 output_fold_stride;
    i64 weight_first;
    i64 weight_group_stride;
    i64 weight_channel_stride; /* between input channels */
    i64 weight_tap_stride;     /* between unrolled taps */
    fast_divisor n_tiles;
    fast_divisor splits;
    fast_divisor block_groups;  /* groups go to neighbouring blocks, */
    fast_divisor thread_groups; /* or to neighbouring threads */
    i32 in_channels;            /* of one group */
    i32 out_channels;           /* of one group */
    i32 columns;
    i32 split_channels;

    i32 input_has_quads;  /* if the operand is aligned, so is each quad, and none is partial */
    i32 output_has_quads; /* likewise */
    i32 output_has_pairs; /* the same for the two folds of a position */
    i32 output_has_rows;  /* all outputs of a run are neighbours */
} simt_conv_transpose_parameters;

/* Packing turns each group's (in_channels, out_channels, taps) into (taps, in_channels, pitch), a
 * square at a time. */
#define SIMT_PACK_THREADS 64
#define SIMT_PACK_SIDE 32
#define SIMT_PACK_PITCH 33 /* so that a column's words lie in different banks */

/* A block's number holds, least first: its square of output channels, its input channel, its group
 * and its square of taps. */
typedef struct simt_pack {
    i64 taps;
    fast_divisor channel_squares;
    fast_divisor in_channels;
    fast_divisor groups;
    i32 out_channels;
    i32 pitch;
    i32 unused;
} simt_pack;

#endif
