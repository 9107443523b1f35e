/* The gradients of a transposed convolution by their definition, in double precision. Tensors are
 * packed and channels-first. The caller frees each result. */
#ifndef TESTS_SUPPORT_GRADIENT_REFERENCE_H
#define TESTS_SUPPORT_GRADIENT_REFERENCE_H

#include "tests/support/conv_reference.h"

/* The strided convolution of `gradient`, which has the output's shape, with the layer's weights. */
exact_sum *reference_input_gradient(const conv_reference *r, const double *gradient);

/* The weights' gradient, and then the bias's. */
exact_sum *reference_parameter_gradients(const conv_reference *r, const double *gradient);

#endif
