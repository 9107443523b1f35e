/* Seeded sizes and choices, the same on every system. */
#ifndef PM_TESTS_POOL_RANDOM_H
#define PM_TESTS_POOL_RANDOM_H

#include <stdint.h>

static inline uint64_t random_below(uint64_t *state, uint64_t limit) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return limit > 0 ? (*state >> 24) % limit : 0;
}

/* From 1 to 2^bits, with every order of magnitude from 2^6 on equally likely. */
static inline uint64_t random_size(uint64_t *state, unsigned bits) {
    return 1 + random_below(state, UINT64_C(64) << random_below(state, bits - 5));
}

#endif
