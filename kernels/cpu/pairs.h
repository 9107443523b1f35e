/* What a microkernel multiplies in one instruction: a *row* of K.
 *
 * A row is one k, widened. If IN_PAIRS it is two neighbouring bf16, whose bits share a lane, the
 * first of them low. With USES_DOT the processor multiplies such lanes itself, and takes subnormal
 * numbers for zero. Otherwise two passes each widen one half. */
#ifndef PM_KERNELS_CPU_PAIRS_H
#define PM_KERNELS_CPU_PAIRS_H

#include "kernels/cpu/vector.h"

#define ROW_K (IN_PAIRS ? 2 : 1)
#define ROW_PASSES (IN_PAIRS && !USES_DOT ? 2 : 1)

#if IN_PAIRS
typedef PASTE(uint, LANES) pair_vec;
typedef vec unaligned_pairs __attribute__((aligned(2)));
typedef real4 unaligned_pair_quad __attribute__((aligned(2)));
typedef real unaligned_pair_row __attribute__((aligned(2)));
#define AS_VEC(bits) PASTE(as_float, LANES)(bits)
#define AS_PAIRS(rows) PASTE(as_uint, LANES)(rows)

/* One row, and LANES rows, that follow each other in memory. */
INLINE real load_row(GLOBAL const element *from) {
    return *(GLOBAL const unaligned_pair_row *)from;
}

INLINE vec load_rows(GLOBAL const element *from) {
    return *(GLOBAL const unaligned_pairs *)from;
}

INLINE void copy_rows_in(SHARED real *to, GLOBAL const element *from, i32 count) {
    i32 i;
    MOVE_ALL(count, i, VEC_AT(SHARED, to + i) = load_rows(from + 2 * i),
             QUAD_AT(SHARED, to + i) = *(GLOBAL const unaligned_pair_quad *)(from + 2 * i),
             to[i] = load_row(from + 2 * i))
}

/* One row, and LANES rows side by side, where a row's elements lie `k_stride` apart. */
INLINE real gather_row(GLOBAL const element *from, i64 k_stride) {
    return as_float(from[0].bits | (u32)from[k_stride].bits << 16);
}

INLINE vec gather_rows(GLOBAL const element *from, i64 k_stride) {
    return AS_VEC(AS_PAIRS(load_vec(from)) >> 16 | AS_PAIRS(load_vec(from + k_stride)));
}
#else
#define load_row(from) widen(*(from))
#define load_rows load_vec
#define copy_rows_in copy_in
#define gather_row(from, k_stride) widen(*(from))
#define gather_rows(from, k_stride) load_vec(from)
#endif

/* What one pass multiplies. */
INLINE vec factor_of(vec rows, int pass) {
#if ROW_PASSES == 2
    return AS_VEC(pass == 0 ? AS_PAIRS(rows) << 16 : AS_PAIRS(rows) & 0xffff0000);
#else
    return rows;
#endif
}

INLINE vec multiply_add(vec acc, vec a, vec b) {
#if USES_DOT
    /* In assembly, since a driver's LLVM may be too old to know that the processor has it. */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(acc) : "v"(a), "v"(b));
    return acc;
#else
    return acc + a * b;
#endif
}

#endif
