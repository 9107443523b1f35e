/* The device's native vector of LANES reals, and ways to move such vectors about. */
#ifndef PM_KERNELS_CPU_VECTOR_H
#define PM_KERNELS_CPU_VECTOR_H

#include "kernels/dialect.h"
#include "kernels/element.h"

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)

typedef PASTE(REAL, LANES) vec;

/* Unlike vloadn, these give one instruction on every driver. */
typedef vec unaligned_vec __attribute__((aligned(4)));
typedef float4 unaligned_quad __attribute__((aligned(4)));
#define VEC_AT(space, pointer) (*(space unaligned_vec *)(pointer))
#define QUAD_AT(space, pointer) (*(space unaligned_quad *)(pointer))

/* Two hints, for compilers that target the CPU directly. OpenCL's own prefetch() does nothing
 * there. KEEP_ORDER stops loads from being hoisted over it, where their values would spill others.
 */
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#define KEEP_ORDER() __asm__ volatile("" ::: "memory")
#else
#define PREFETCH(pointer)
#define KEEP_ORDER()
#endif

#define MAX_INTERLEAVED 16

/* Deals the lanes of `count` vectors out in turn. `count` is a power of two. */
INLINE void interleave(vec *vectors, const int count) {
    UNROLL
    for (int round = 1; round < count; round *= 2) {
        vec dealt[MAX_INTERLEAVED];
        UNROLL
        for (int i = 0; i < count / 2; i++) {
            vec low = 0, high = 0;
            low.even = vectors[i].lo;
            low.odd = vectors[i + count / 2].lo;
            high.even = vectors[i].hi;
            high.odd = vectors[i + count / 2].hi;
            dealt[2 * i] = low;
            dealt[2 * i + 1] = high;
        }
        UNROLL
        for (int i = 0; i < count; i++)
            vectors[i] = dealt[i];
    }
}

/* Copies four rows of four floats as four columns. */
INLINE void transpose_quads(SHARED float *to, i32 to_pitch, GLOBAL const float *from,
                            i64 from_pitch) {
    float4 a = QUAD_AT(GLOBAL, from), b = QUAD_AT(GLOBAL, from + from_pitch);
    float4 c = QUAD_AT(GLOBAL, from + 2 * from_pitch), d = QUAD_AT(GLOBAL, from + 3 * from_pitch);
    QUAD_AT(SHARED, to) = (float4)(a.x, b.x, c.x, d.x);
    QUAD_AT(SHARED, to + to_pitch) = (float4)(a.y, b.y, c.y, d.y);
    QUAD_AT(SHARED, to + 2 * to_pitch) = (float4)(a.z, b.z, c.z, d.z);
    QUAD_AT(SHARED, to + 3 * to_pitch) = (float4)(a.w, b.w, c.w, d.w);
}

/* Defines a copy of `count` floats. Its last move overlaps the one before, to save a scalar tail.
 */
#define DEFINE_COPY(name, to_space, from_space)                                                    \
    INLINE void name(to_space float *to, from_space const float *from, i32 count) {                \
        if (count >= LANES) {                                                                      \
            NO_UNROLL                                                                              \
            for (i32 i = 0; i < count - LANES; i += LANES)                                         \
                VEC_AT(to_space, to + i) = VEC_AT(from_space, from + i);                           \
            VEC_AT(to_space, to + count - LANES) = VEC_AT(from_space, from + count - LANES);       \
        } else if (count >= 4) {                                                                   \
            NO_UNROLL                                                                              \
            for (i32 i = 0; i < count - 4; i += 4)                                                 \
                QUAD_AT(to_space, to + i) = QUAD_AT(from_space, from + i);                         \
            QUAD_AT(to_space, to + count - 4) = QUAD_AT(from_space, from + count - 4);             \
        } else if (count > 0) {                                                                    \
            to[0] = from[0];                                                                       \
            to[count / 2] = from[count / 2];                                                       \
            to[count - 1] = from[count - 1];                                                       \
        }                                                                                          \
    }

DEFINE_COPY(copy_in, SHARED, GLOBAL)
DEFINE_COPY(copy_out, GLOBAL, __private)

#endif
