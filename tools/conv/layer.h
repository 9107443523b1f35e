/* A transposed convolution as the command line describes it. */
#ifndef TOOLS_CONV_LAYER_H
#define TOOLS_CONV_LAYER_H

#include "tools/job.h"
#include "tools/random_data.h"

#define LAYER_SHAPE_OPTIONS                                                                        \
    OPTION_INPUT_SHAPE, OPTION_OUT_CHANNELS, OPTION_KERNEL_SIZE, OPTION_NO_BIAS
#define LAYER_GEOMETRY_OPTIONS                                                                     \
    OPTION_STRIDE, OPTION_PADDING, OPTION_PADDING_END, OPTION_OUTPUT_PADDING, OPTION_DILATION,     \
        OPTION_GROUPS, OPTION_LAYOUT, OPTION_ACTIVATION

typedef struct layer {
    portmem_conv_transpose_desc desc;
    portmem_conv_transpose_sizes sizes;
    bool has_bias;
} layer;

/* Completes a layer that has its rank, shapes and input type, and checks it. */
exit_status layer_read_geometry(const options *given, layer *l);

/* A whole layer from options alone. */
exit_status layer_read(const options *given, layer *l);

/* An operation's `sample`. */
exit_status layer_sample(const job *j, sample_check *check);

#endif
