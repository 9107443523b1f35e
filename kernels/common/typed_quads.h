/* Moves up to four elements, `stride` apart, of a tensor of any type: see common/typed.h. They go
 * as a quad, in one instruction, where they are four aligned neighbours. */
#ifndef PM_KERNELS_COMMON_TYPED_QUADS_H
#define PM_KERNELS_COMMON_TYPED_QUADS_H

#include "kernels/common/quads.h"
#include "kernels/common/typed.h"

INLINE bool is_quad_aligned_as(int type, GLOBAL const char *address) {
    return ((u64)address & (TYPE_BYTES(type) == 2 ? 7 : 15)) == 0;
}

/* These two take four aligned neighbours. */
INLINE void load_quad_as(int type, real *values, GLOBAL const char *address) {
    if (type == TYPE_F64) {
        spread_quad(values, 1, *(GLOBAL const real4 *)address);
    } else if (type == TYPE_F32) {
        float4 quad = *(GLOBAL const float4 *)address;
        values[0] = quad.x, values[1] = quad.y, values[2] = quad.z, values[3] = quad.w;
    } else {
        u64 bits = *(GLOBAL const u64 *)address;
        UNROLL
        for (int i = 0; i < 4; i++)
            values[i] = widen_bits(type, (u32)(bits >> 16 * i));
    }
}

INLINE void store_quad_as(int type, GLOBAL char *address, const real *values) {
    if (type == TYPE_F64) {
        *(GLOBAL real4 *)address = join_quad(values);
    } else if (type == TYPE_F32) {
        *(GLOBAL float4 *)address =
            MAKE_FLOAT4((float)values[0], (float)values[1], (float)values[2], (float)values[3]);
    } else {
        u64 bits = 0;
        UNROLL
        for (int i = 0; i < 4; i++)
            bits |= (u64)narrow_to_bits(type, (float)values[i]) << 16 * i;
        *(GLOBAL u64 *)address = bits;
    }
}

/* Those beyond `count` read as 0. With the constant `is_quad`, the caller knows them to be one. */
INLINE void load_four_as(int type, real *values, GLOBAL const char *base, index_t at,
                         index_t stride, i32 count, bool is_quad) {
    GLOBAL const char *address = ADDRESS_AS(type, base, at);
    if (is_quad || (stride == 1 && count == 4 && is_quad_aligned_as(type, address))) {
        load_quad_as(type, values, address);
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        values[i] = i < count ? load_as(type, address, i * stride) : 0;
}

INLINE void store_four_as(int type, const real *values, GLOBAL char *base, index_t at,
                          index_t stride, i32 count, bool is_quad) {
    GLOBAL char *address = ADDRESS_AS(type, base, at);
    if (is_quad || (stride == 1 && count == 4 && is_quad_aligned_as(type, address))) {
        store_quad_as(type, address, values);
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        if (i < count)
            store_as(type, address, i * stride, values[i]);
}

#endif
