/* Moves four neighbouring reals at once. Their address is a multiple of 16 bytes. */
#ifndef PM_KERNELS_SIMT_GEMM_QUADS_H
#define PM_KERNELS_SIMT_GEMM_QUADS_H

#include "kernels/gemm_tile.h"
#include "kernels/simt/elements.h"

#if IS_F64
typedef struct __attribute__((aligned(16))) quad {
    double x, y, z, w;
} quad;
#else
typedef float4 quad;
#endif

INLINE quad join_quad(const real *values) {
#if IS_F64
    quad joined = {values[0], values[1], values[2], values[3]};
    return joined;
#else
    return MAKE_FLOAT4(values[0], values[1], values[2], values[3]);
#endif
}

INLINE void split_quad(real *values, quad joined) {
    values[0] = joined.x;
    values[1] = joined.y;
    values[2] = joined.z;
    values[3] = joined.w;
}

/* Whether each of these lines starts on a quad. */
INLINE bool has_quads(GLOBAL const real *first, i64 pitch) {
    return ((u64)first | (u64)pitch * sizeof(real)) % 16 == 0;
}

#endif
