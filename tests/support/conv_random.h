/* Seeded random layers, checked against the reference. */
#ifndef TESTS_SUPPORT_CONV_RANDOM_H
#define TESTS_SUPPORT_CONV_RANDOM_H

#include <stdint.h>

/* A family shares the filter's width, the output channels and the format of its weights, and so
 * shares its kernels; all else differs among its members. Each has at most `most_work`
 * multiply-adds. */
void check_random_family(uint64_t seed, int64_t members, int64_t most_work);

#endif
