/* Checks the description of a transposed convolution. */
#ifndef PM_API_OPS_CONV_DESCRIPTION_H
#define PM_API_OPS_CONV_DESCRIPTION_H

#include "api/views.h"
#include "planner/conv_transpose.h"

#include <portmem/conv_transpose.h>

typedef struct pm_conv_layer {
    pm_conv_problem problem;
    pm_view input;
    pm_view weight; /* plain */
    pm_view bias;
    pm_view output;
} pm_conv_layer;

portmem_status pm_conv_layer_read(const portmem_conv_transpose_desc *desc, pm_conv_layer *layer);

#endif
