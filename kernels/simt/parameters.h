/* What the planner passes to the simt kernels. Strides count elements. */
#ifndef PM_KERNELS_SIMT_PARAMETERS_H
#define PM_KERNELS_SIMT_PARAMETERS_H

#include "kernels/conv_geometry.h"

/* For 0 <= n < 2^31, n / value is (n * multiplier) >> shift. A GPU has no division of integers. */
typedef struct simt_divisor {
    i32 value;
    u32 multiplier;
    i32 shift;
} simt_divisor;

/* An axis in the terms of conv_geometry.h. Along the width, FOLD neighbouring outputs count as one
 * phase, and the TAPS taps that the kernel unrolls count as one tap. */
typedef struct simt_axis {
    i64 input_stride;
    i64 output_stride; /* between phases */
    i64 weight_stride;
    simt_divisor positions; /* in the direct kernel's width, runs of them */
    simt_divisor phases;
    simt_divisor common;   /* the greatest common divisor of stride and dilation */
    simt_divisor tap_step; /* between the taps of one phase: stride / common */
    i32 shift_step;        /* between their inputs: dilation / common */
    i32 inverse;           /* of shift_step, modulo tap_step */
    i32 input;
    i32 output; /* in elements, whatever the fold */
    i32 taps;
    i32 stride;
    i32 padding_shift; /* the padding is padding_shift * stride + padding_rest */
    i32 padding_rest;
} simt_axis;

/* A column is an output channel. Where no two taps share an output, it is a channel and a tap of
 * each axis; these are the digits of its number, least first. */
#define SIMT_DIGITS (1 + AXES)

typedef struct simt_digit {
    i64 output_stride;
    i64 weight_stride;
    simt_divisor radix;
    i32 is_channel;
} simt_digit;

/* A block's number holds, least first: its column tile, its phases, its slice of the input
 * channels, its group, and its tile of positions. */
typedef struct simt_conv {
    simt_axis axes[AXES];
    simt_digit digits[SIMT_DIGITS];
    i64 batch;
    i64 input_batch_stride;
    i64 input_channel_stride;
    i64 output_batch_stride;
    i64 output_group_stride;
    i64 output_slice_stride;
    i64 output_fold_stride;
    i64 weight_first;
    i64 weight_group_stride;
    i64 weight_channel_stride; /* between input channels */
    i64 weight_tap_stride;     /* between unrolled taps */
    simt_divisor column_tiles;
    simt_divisor slices;
    simt_divisor block_groups;  /* groups go to neighbouring blocks, */
    simt_divisor thread_groups; /* or to neighbouring threads */
    i32 in_channels;            /* of one group */
    i32 out_channels;           /* of one group */
    i32 columns;
    i32 slice_channels;
    i32 is_final; /* 0 for the partial sums of slices, which take no bias */
    i32 relu;
    i32 input_has_quads;  /* if the operand is aligned, so is each quad, and none is partial */
    i32 output_has_quads; /* likewise */
} simt_conv;

/* Packing turns each group's (in_channels, out_channels, taps) into (taps, in_channels, pitch), a
 * square at a time. */
#define SIMT_PACK_THREADS 64
#define SIMT_PACK_SIDE 32

/* A block's number holds, least first: its square of output channels, its input channel, its group
 * and its square of taps. */
typedef struct simt_pack {
    i64 taps;
    simt_divisor channel_squares;
    simt_divisor in_channels;
    simt_divisor groups;
    i32 out_channels;
    i32 pitch;
} simt_pack;

/* Reduction adds slices of partial sums, each a packed tensor, and writes the output. */
#define SIMT_REDUCE_THREADS 64
#define SIMT_REDUCE_LOADS 8 /* that a thread has in flight */
#define SIMT_TENSOR_RANK (2 + AXES)

typedef struct simt_reduce {
    i32 accumulates; /* first, where a run of the gradients writes it */
    i32 relu;
    i64 output_strides[SIMT_TENSOR_RANK]; /* a slice's innermost dimension first */
    simt_divisor sizes[SIMT_TENSOR_RANK];
    i32 channel_dimension;
    i32 elements; /* of one slice */
    i32 slice_stride;
    i32 slices;
} simt_reduce;

#endif
