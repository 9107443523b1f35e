/* Checks the descriptions of convolutions, transposed or not. */
#ifndef PM_API_OPS_CONV_DESCRIPTION_H
#define PM_API_OPS_CONV_DESCRIPTION_H

#include "api/views.h"
#include "planner/conv_transpose.h"
#include "planner/window.h"

#include <portmem/conv.h>

typedef enum pm_conv_kind {
    PM_CONV_TRANSPOSED,
    PM_CONV_STRIDED,
    PM_CONV_GRADIENTS /* of a transposed one, whose output is then read */
} pm_conv_kind;

typedef struct pm_conv_layer {
    pm_conv_kind kind;
    pm_conv_problem problem;
    pm_range input_box[AXES]; /* the part of the whole input that `input` views */
    pm_view input;
    pm_view weight; /* plain */
    pm_view bias;
    pm_view output;
} pm_conv_layer;

portmem_status pm_conv_layer_read(const portmem_conv_transpose_desc *desc, pm_conv_layer *layer);
portmem_status pm_conv_layer_read_strided(const portmem_conv_desc *desc, pm_conv_layer *layer);
portmem_status pm_conv_layer_read_gradients(const portmem_conv_transpose_desc *desc,
                                            pm_conv_layer *layer);

/* See portmem_conv_transpose_describe_input_gradient(). */
portmem_status pm_conv_describe_input_gradient(const portmem_conv_transpose_desc *desc,
                                               portmem_conv_desc *conv);

/* Whether it is a window that no input reaches. Its geometry then has an input with strides of 0,
 * which a kernel may read but adds to no output. */
bool pm_conv_layer_lacks_input(const pm_conv_layer *layer);

#endif
