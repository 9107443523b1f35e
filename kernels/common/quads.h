/* Every load and store of a tensor's elements. Sums, stages and fragments are always `real`.
 *
 * A quad is four neighbours, moved by one instruction (two in f64). What is not there reads as 0.
 */
#ifndef PM_KERNELS_COMMON_QUADS_H
#define PM_KERNELS_COMMON_QUADS_H

#include "kernels/dialect.h"
#include "kernels/element.h"

/* For a loop whose count or branches are constants only once its function is inlined. Under UNROLL,
 * Clang would unroll it in part before that, and then leave its arrays in memory. */
#if defined(__OPENCL_VERSION__) && __clang_major__ >= 8
#define UNROLL_INLINED _Pragma("clang loop unroll(full)")
#else
#define UNROLL_INLINED UNROLL
#endif

#define QUAD_ALIGNMENT(type) (sizeof(type) == 2 ? 8 : 16)
#define IS_QUAD_ALIGNED(type, at) ((u64)(at) % QUAD_ALIGNMENT(type) == 0)

#if IS_F64
typedef struct __attribute__((aligned(16))) real4 {
    double x, y, z, w;
} real4;
#define READ_QUAD(pointer) (*(pointer))
#else
typedef float4 real4;
#define READ_QUAD(pointer) READ_ONLY(pointer)
#endif

/* In place of an initialiser: see INLINE in dialect_opencl.h. */
INLINE void clear_quad(real *values) {
    values[0] = values[1] = values[2] = values[3] = 0;
}

INLINE real4 join_quad(const real *values) {
#if IS_F64
    real4 joined = {values[0], values[1], values[2], values[3]};
    return joined;
#else
    return MAKE_FLOAT4(values[0], values[1], values[2], values[3]);
#endif
}

INLINE void spread_quad(real *values, int step, real4 joined) {
    values[0] = joined.x;
    values[step] = joined.y;
    values[2 * step] = joined.z;
    values[3 * step] = joined.w;
}

/* An element that has been asked for, but not yet looked at. To widen it is to wait for it, so a
 * kernel does that only a step later. A quad of 16-bit elements stays whole, in the first of its
 * four places. */
#if IS_HALF
typedef u64 fetched;

INLINE fetched fetch_element(GLOBAL const element *at, bool is_there) {
    return is_there ? READ_ONLY(&at->bits) : 0;
}

INLINE void keep_quad(fetched *to, int step, u64 bits) {
    to[0] = bits;
    to[step] = to[2 * step] = to[3 * step] = 0;
}

INLINE void fetch_quad(fetched *to, int step, GLOBAL const element *at, bool is_there) {
    keep_quad(to, step, is_there ? READ_ONLY((GLOBAL const u64 *)at) : 0);
}

/* Element `index` of those that lie `step` apart, and came as quads or singly. */
INLINE real widen_fetched(const fetched *from, int step, int index, bool as_quads) {
    u32 in_quad = (u32)(from[index / 4 * 4 * step] >> index % 4 * 16),
        single = (u32)from[index * step];
    element value = {(unsigned short)(as_quads ? in_quad : single)};
    return widen(value);
}
#else
typedef real fetched;

INLINE fetched fetch_element(GLOBAL const element *at, bool is_there) {
    return is_there ? READ_ONLY(at) : 0;
}

INLINE void fetch_quad(fetched *to, int step, GLOBAL const element *at, bool is_there) {
    real zeros[4];
    clear_quad(zeros);
    real4 joined = join_quad(zeros);
    if (is_there)
        joined = READ_QUAD((GLOBAL const real4 *)at);
    spread_quad(to, step, joined);
}

INLINE real widen_fetched(const fetched *from, int step, int index, bool as_quads) {
    return from[index * step];
}
#endif

/* A run is `width` neighbours, 1 or 4. */
INLINE void fetch_run(fetched *to, GLOBAL const element *at, bool is_there, int width,
                      bool as_quad) {
    if (width == 4 && as_quad) {
        fetch_quad(to, 1, at, is_there);
    } else {
        UNROLL_INLINED
        for (int i = 0; i < width; i++)
            to[i] = fetch_element(at + i, is_there);
    }
}

INLINE void widen_run(real *values, const fetched *from, int width, bool as_quad) {
    UNROLL_INLINED
    for (int i = 0; i < width; i++)
        values[i] = widen_fetched(from, 1, i, as_quad);
}

/* These widen at once. */
INLINE real load_element(GLOBAL const element *at, bool is_there) {
    fetched word = fetch_element(at, is_there);
    return widen_fetched(&word, 1, 0, false);
}

INLINE void load_quad(real *values, int step, GLOBAL const element *at, bool is_there) {
    fetched words[4];
    fetch_quad(words, 1, at, is_there);
    UNROLL
    for (int i = 0; i < 4; i++)
        values[i * step] = widen_fetched(words, 1, i, true);
}

#endif
