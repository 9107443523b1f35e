/* Seeded sizes and choices. */
#ifndef PM_TESTS_POOL_RANDOM_H
#define PM_TESTS_POOL_RANDOM_H

#include "tests/support/random.h"

static inline uint64_t random_below(rng *r, uint64_t limit) {
    return limit > 0 ? rng_next(r) % limit : 0;
}

/* From 1 to 2^bits, with every order of magnitude from 2^6 on equally likely. */
static inline uint64_t random_size(rng *r, unsigned bits) {
    return 1 + random_below(r, UINT64_C(64) << random_below(r, bits - 5));
}

#endif
