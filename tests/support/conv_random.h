/* Seeded random layers, checked against the reference. */
#ifndef TESTS_SUPPORT_CONV_RANDOM_H
#define TESTS_SUPPORT_CONV_RANDOM_H

#include "tests/support/random.h"

#include <portmem/conv_transpose.h>

typedef struct axis_filter {
    int64_t kernel, stride, dilation, padding;
} axis_filter;

axis_filter random_filter(rng *random);

/* A layer in any layout, with this filter along the width. With `group_inputs` 0, they are random
 * too. */
portmem_conv_transpose_desc random_member(rng *random, axis_filter width, int64_t group_inputs,
                                          int64_t group_outputs, int64_t most_work);

/* A family shares the filter's width, the output channels and the format of its weights, and so
 * shares its kernels; all else differs among its members. Each has at most `most_work`
 * multiply-adds. */
void check_random_family(uint64_t seed, int64_t members, int64_t most_work);

/* A layer with the filter's width of its family, and all else but its input channels random. */
portmem_conv_transpose_desc random_layer(uint64_t family, rng *random, int64_t group_inputs,
                                         int64_t most_work);

#endif
