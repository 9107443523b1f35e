/* Seeded random numbers that are the same on every machine. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdint.h>

typedef struct rng {
    uint64_t state;
} rng;

static inline uint32_t rng_next(rng *r) {
    r->state = r->state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (r->state ^ r->state >> 29) * 0x9e3779b97f4a7c15U;
    return (uint32_t)(mixed >> 32);
}

/* From `least` to `most`, both included. */
static inline int64_t rng_between(rng *r, int64_t least, int64_t most) {
    return least + (int64_t)(rng_next(r) % (uint64_t)(most - least + 1));
}

/* From -1 to 1. */
static inline float rng_float(rng *r) {
    return (float)((double)rng_next(r) * 0x1p-31 - 1);
}

#define RNG_PICK(r, choices) (choices)[rng_next(r) % (sizeof(choices) / sizeof((choices)[0]))]

#endif
