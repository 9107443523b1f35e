/* A transposed convolution, as the planner and the kernels both see it.
 *
 * Along an axis, write an output as position * stride + phase. A tap then serves one phase only,
 * and reads the input at position + shift:
 *
 *     shift = ceil((padding - tap * dilation) / stride)
 *     phase = shift * stride + tap * dilation - padding
 *
 * So each phase is a dense convolution with its own few taps. Strides count elements. */
#ifndef PM_KERNELS_CONV_GEOMETRY_H
#define PM_KERNELS_CONV_GEOMETRY_H

#include "kernels/types.h"

enum {
    AXIS_D,
    AXIS_H,
    AXIS_W,
    AXES
};

typedef struct conv_axis {
    i32 input;
    i32 output;
    i32 taps;
    i32 stride;
    i32 dilation;
    i32 padding; /* at the start; negative once leading taps have been dropped */
    i64 input_stride;
    i64 output_stride;
    i64 weight_stride;
} conv_axis;

typedef struct conv_geometry {
    conv_axis axes[AXES];
    i64 batch;
    i32 groups;
    i32 in_channels;  /* of one group */
    i32 out_channels; /* of one group */
    i32 relu;
    i64 input_batch_stride;
    i64 input_channel_stride;
    i64 output_batch_stride;
    i64 output_channel_stride;
    i64 weight_first;  /* where the first tap of the first filter lies in plain weights */
    i64 filter_stride; /* between the filters of neighbouring output channels */
} conv_geometry;

#endif
