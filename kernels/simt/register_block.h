/* The inner loop: a thread's sums, as FOLD blocks of ROWS x COLUMNS registers.
 *
 * With STEPS_PER_SUM above 0, the sums move to a second set of registers after that many steps, so
 * that no single sum grows long. Every index here is a constant once the loops are unrolled. */
#ifndef PM_KERNELS_SIMT_REGISTER_BLOCK_H
#define PM_KERNELS_SIMT_REGISTER_BLOCK_H

#include "kernels/element.h"
#include "kernels/simt/elements.h"

#define BLOCK_SUMS (FOLD * ROWS * COLUMNS)
#define SUM_INDEX(fold, row, column) (((fold)*ROWS + (row)) * COLUMNS + (column))

typedef struct register_block {
    real sums[BLOCK_SUMS];
#if STEPS_PER_SUM
    real totals[BLOCK_SUMS];
    int steps;
#endif
} register_block;

INLINE void block_clear(register_block *block) {
    UNROLL
    for (int i = 0; i < BLOCK_SUMS; i++) {
        block->sums[i] = 0;
#if STEPS_PER_SUM
        block->totals[i] = 0;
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
INLINE void block_multiply(register_block *block, int fold, const real *rows, const real *columns) {
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        UNROLL
        for (int i = 0; i < COLUMNS; i++) {
            int column = row % 2 ? COLUMNS - 1 - i : i;
            block->sums[SUM_INDEX(fold, row, column)] += rows[row] * columns[column];
        }
    }
}

INLINE void block_end_step(register_block *block) {
#if STEPS_PER_SUM
    if (++block->steps < STEPS_PER_SUM)
        return;
    block->steps = 0;
    UNROLL
    for (int i = 0; i < BLOCK_SUMS; i++) {
        block->totals[i] += block->sums[i];
        block->sums[i] = 0;
    }
#endif
}

/* This and the next leave their results in `sums`. */
INLINE void block_total(register_block *block) {
#if STEPS_PER_SUM
    UNROLL
    for (int i = 0; i < BLOCK_SUMS; i++)
        block->sums[i] += block->totals[i];
#endif
}

INLINE void block_finish(register_block *block, const real *column_biases) {
    block_total(block);
    UNROLL
    for (int i = 0; i < BLOCK_SUMS; i++)
        block->sums[i] += column_biases[i % COLUMNS];
}

INLINE void block_rectify(register_block *block) {
    UNROLL
    for (int i = 0; i < BLOCK_SUMS; i++)
        block->sums[i] = rectify(block->sums[i]);
}

#endif
