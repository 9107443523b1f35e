/* The inner loop: a thread's accumulators, as FOLD blocks of THREAD_M x THREAD_N registers.
 *
 * With STEPS_PER_ACC above 0, the accumulators move to a second set of registers after that many
 * steps, so that no single sum grows long. Every index here is a constant once the loops are
 * unrolled. */
#ifndef PM_KERNELS_SIMT_MICROKERNEL_H
#define PM_KERNELS_SIMT_MICROKERNEL_H

#include "kernels/common/epilogue.h"
#include "kernels/common/quads.h"

#define THREAD_ACC (FOLD * THREAD_M * THREAD_N)
#define ACC_INDEX(fold, row, column) (((fold)*THREAD_M + (row)) * THREAD_N + (column))

typedef struct accumulators {
    real acc[THREAD_ACC];
#if STEPS_PER_ACC
    real outer_acc[THREAD_ACC];
    int steps;
#endif
} accumulators;

INLINE void block_clear(accumulators *block) {
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++) {
        block->acc[i] = 0;
#if STEPS_PER_ACC
        block->outer_acc[i] = 0;
        block->steps = 0;
#endif
    }
}

/* Reads `count` values, a multiple of four, from quads that lie `pitch` quads apart. */
INLINE void read_fragment(real *values, int count, SHARED const real4 *quads, int pitch) {
    UNROLL_INLINED
    for (int i = 0; i < count / 4; i++)
        spread_quad(values + 4 * i, 1, quads[i * pitch]);
}

/* Adds an outer product. It turns at each row's end, so that one factor stays in the operand cache
 * from any multiply-add to the next. */
INLINE void block_multiply(accumulators *block, int fold, const real *rows, const real *columns) {
    UNROLL
    for (int row = 0; row < THREAD_M; row++) {
        UNROLL
        for (int i = 0; i < THREAD_N; i++) {
            int column = row % 2 ? THREAD_N - 1 - i : i;
            block->acc[ACC_INDEX(fold, row, column)] += rows[row] * columns[column];
        }
    }
}

INLINE void block_end_step(accumulators *block) {
#if STEPS_PER_ACC
    if (++block->steps < STEPS_PER_ACC)
        return;
    block->steps = 0;
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++) {
        block->outer_acc[i] += block->acc[i];
        block->acc[i] = 0;
    }
#endif
}

/* This and the next leave their results in `acc`. */
INLINE void block_merge(accumulators *block) {
#if STEPS_PER_ACC
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++)
        block->acc[i] += block->outer_acc[i];
#endif
}

INLINE void block_finish(accumulators *block, const real *column_biases) {
    block_merge(block);
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++)
        block->acc[i] += column_biases[i % THREAD_N];
}

INLINE void block_activate(accumulators *block, const real *column_slopes) {
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++)
        block->acc[i] = activate(block->acc[i], column_slopes[i % THREAD_N]);
}

/* From memory that the kernel also writes. */
INLINE void load_result_quad(real *values, GLOBAL const result_t *at) {
#if IS_HALF && !STORES_ACC
    fetched words[4];
    keep_quad(words, 1, *(GLOBAL const u64 *)at);
    widen_run(values, words, 4, true);
#else
    spread_quad(values, 1, *(GLOBAL const real4 *)at);
#endif
}

#if !IS_F64
INLINE void store_result_pair(GLOBAL result_t *at, real first, real second) {
#if IS_HALF && !STORES_ACC
    *(GLOBAL u32 *)at = narrow(first).bits | (u32)narrow(second).bits << 16;
#else
    *(GLOBAL u64 *)at = (u64)BITS_OF_FLOAT(second) << 32 | BITS_OF_FLOAT(first);
#endif
}
#endif

INLINE void store_result_quad(GLOBAL result_t *at, const real *values) {
#if IS_HALF && !STORES_ACC
    u32 low = narrow(values[0]).bits | (u32)narrow(values[1]).bits << 16;
    u32 high = narrow(values[2]).bits | (u32)narrow(values[3]).bits << 16;
    *(GLOBAL u64 *)at = (u64)high << 32 | low;
#else
    *(GLOBAL real4 *)at = join_quad(values);
#endif
}

#endif
