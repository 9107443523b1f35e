/* Transposed convolution by its definition, in double precision. It shares nothing with the
 * library. Tensors here are packed and channels-first, and always have three spatial axes. */
#ifndef TESTS_SUPPORT_CONV_REFERENCE_H
#define TESTS_SUPPORT_CONV_REFERENCE_H

#include "tests/support/accuracy.h"

#include <portmem/conv_transpose.h>
#include <stdbool.h>

typedef struct conv_reference {
    int64_t input_shape[5];
    int64_t weight_shape[5];
    int64_t output_shape[5];
    int64_t stride[3], dilation[3], padding[3];
    bool relu;
    float *input, *weight, *bias; /* the bias may be NULL */
    double scale; /* of every operand: for f64, one that gives them digits that a float lacks */
} conv_reference;

int64_t elements_of(const int64_t shape[5]);

/* With seeded random operands of the layer's type, which a test may overwrite. */
conv_reference conv_reference_create(const portmem_conv_transpose_desc *desc, bool has_bias,
                                     uint64_t seed);
void conv_reference_destroy(conv_reference *r);

/* The output position that an input position and a tap reach, or -1 in the padding. */
int64_t conv_reference_landing(const conv_reference *r, int64_t position, int64_t tap);

/* Every output, by a scatter loop. The caller frees the result. */
exact_sum *conv_reference_scatter(const conv_reference *r);

/* One output, for layers too large for that. */
exact_sum conv_reference_sample(const conv_reference *r, int64_t index);

#endif
