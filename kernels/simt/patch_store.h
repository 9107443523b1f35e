/* Writes a thread's sums to the output of a product with patches. Four neighbours in memory are
 * four of its columns if QUAD_COLUMNS is 4, and four of its rows if it is 1. */
#ifndef PM_KERNELS_SIMT_PATCH_STORE_H
#define PM_KERNELS_SIMT_PATCH_STORE_H

#include "kernels/simt/patch_entry.h"
#include "kernels/simt/register_block.h"

#define QUAD_ROWS (4 / QUAD_COLUMNS)

typedef struct patch_outputs {
    GLOBAL result_t *at;
    GLOBAL const element *bias;
    i32 group;
    i32 slice;
    offset_t row_offsets[ROWS];
    i32 columns[COLUMNS];
} patch_outputs;

/* Adds what the outputs hold to the sums, or else writes the sums. */
INLINE void move_sums(register_block *block, const patch_outputs *outputs,
                      const offset_t *column_offsets, bool adds, bool has_quads) {
    UNROLL_INLINED
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = i / COLUMNS, column = i % COLUMNS, step = QUAD_COLUMNS == 4 ? 1 : COLUMNS;
        if (has_quads && (row % QUAD_ROWS != 0 || column % QUAD_COLUMNS != 0))
            continue;
        if (outputs->row_offsets[row] == NOWHERE || column_offsets[column] == NOWHERE)
            continue;
        GLOBAL result_t *at =
            outputs->at + (offset_t)(outputs->row_offsets[row] + column_offsets[column]);
        real *sums = block->sums + SUM_INDEX(0, row, column), values[4];
        if (!has_quads && adds) {
            *sums += FROM_RESULT(*at);
        } else if (!has_quads) {
            *at = TO_RESULT(*sums);
        } else if (adds) {
            load_result_quad(values, at);
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[j * step] += values[j];
        } else {
            UNROLL
            for (int j = 0; j < 4; j++)
                values[j] = sums[j * step];
            store_result_quad(at, values);
        }
    }
}

/* A long sum may reach the output in parts: the first brings the bias, and the last activates. */
INLINE void store_part(const simt_patches *p, register_block *block, const patch_outputs *outputs,
                       bool is_first, bool is_last, bool may_have_quads) {
    bool has_bias = !SUMS_POSITIONS && outputs->bias && is_first && p->is_final;
    real biases[COLUMNS];
    offset_t column_offsets[COLUMNS];
    UNROLL
    for (int i = 0; i < COLUMNS; i++) {
        i32 column = outputs->columns[i];
        bool exists = column < p->columns;
        biases[i] = load_element(outputs->bias + (outputs->group * p->columns + column),
                                 has_bias && exists);
        column_offsets[i] =
            exists ? find_output_column(p, outputs->group, outputs->slice, column) : NOWHERE;
    }
    block_finish(block, biases);
    bool has_quads =
        may_have_quads && p->output_has_quads && IS_QUAD_ALIGNED(result_t, outputs->at);
    bool adds = !is_first || (SUMS_POSITIONS && p->accumulates && p->is_final);
    if (adds && has_quads)
        move_sums(block, outputs, column_offsets, true, true);
    else if (adds)
        move_sums(block, outputs, column_offsets, true, false);
    if (!SUMS_POSITIONS && p->relu && is_last)
        block_rectify(block);
    if (has_quads)
        move_sums(block, outputs, column_offsets, false, true);
    else
        move_sums(block, outputs, column_offsets, false, false);
}

#endif
