/* Every load and store of a tensor's elements. Sums, tiles and fragments are always float. */
#ifndef PM_KERNELS_SIMT_ELEMENTS_H
#define PM_KERNELS_SIMT_ELEMENTS_H

#include "kernels/dialect.h"
#include "kernels/element.h"

/* A quad is four neighbouring elements, moved by one instruction. */
INLINE bool is_quad_aligned(GLOBAL const element *at) {
    return (u64)at % (4 * sizeof(element)) == 0;
}

INLINE void spread_quad(float *values, int step, float4 quad) {
    values[0] = quad.x;
    values[step] = quad.y;
    values[2 * step] = quad.z;
    values[3 * step] = quad.w;
}

/* What is not there reads as zero. */
INLINE float load_element(GLOBAL const element *at, bool is_there) {
    return is_there ? READ_ONLY(at) : 0.0f;
}

INLINE float4 load_quad(GLOBAL const element *at, bool is_there) {
    float4 quad = MAKE_FLOAT4(0.0f, 0.0f, 0.0f, 0.0f);
    if (is_there)
        quad = READ_ONLY((GLOBAL const float4 *)at);
    return quad;
}

INLINE void store_element(GLOBAL element *at, float value) {
    *at = value;
}

INLINE void store_quad(GLOBAL element *at, const float *values) {
    *(GLOBAL float4 *)at = MAKE_FLOAT4(values[0], values[1], values[2], values[3]);
}

/* A NaN stays a NaN. */
INLINE float rectify(float value) {
    return value < 0.0f ? 0.0f : value;
}

#endif
