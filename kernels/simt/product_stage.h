/* A stage of shared memory in a matrix product: DEPTH terms of a tile's rows, and of its columns.
 *
 * Each of the two is `extent` lines, staged as [DEPTH][extent + 4]. Threads bring it there in units
 * of `width` elements, 1 or 4, that run along the terms or else across the lines. */
#ifndef PM_KERNELS_SIMT_PRODUCT_STAGE_H
#define PM_KERNELS_SIMT_PRODUCT_STAGE_H

#include "kernels/simt/register_block.h"
#include "kernels/simt/tile_layout.h"

/* The padding sends the terms that a warp turns to different banks. */
#define STAGE_PITCH(extent) ((extent) + 4)
#define ROWS_STAGE (DEPTH * STAGE_PITCH(TILE_ROWS))
#define STAGE (ROWS_STAGE + DEPTH * STAGE_PITCH(TILE_COLUMNS))

/* The elements that a thread fetches in a step. */
#define FETCHED(extent) ((extent)*DEPTH / THREADS)

/* All constants. */
typedef struct stage_side {
    int extent;
    int width;
    bool along_terms;
} stage_side;

INLINE stage_side make_side(int extent, int width, bool along_terms) {
    stage_side side = {extent, width, along_terms};
    return side;
}

/* Where unit number `number` of a step starts. Along the terms, neighbouring threads read eight of
 * one line. Both are sums of the thread's part and the part of `i` in THREAD + i * THREADS. */
INLINE int unit_line(int number, stage_side side) {
    int run = (side.along_terms ? 8 : side.extent) / side.width;
    return side.along_terms ? number / run & (side.extent - 1) : (number & (run - 1)) * side.width;
}

INLINE int unit_term(int number, stage_side side) {
    int run = (side.along_terms ? 8 : side.extent) / side.width;
    return side.along_terms ? (number & (run - 1)) * side.width + number / (run * side.extent) * 8
                            : number / run;
}

INLINE void write_side(SHARED real *stage, const fetched *values, bool as_quads, stage_side side) {
    int pitch = STAGE_PITCH(side.extent);
    stage += unit_term(THREAD, side) * pitch + unit_line(THREAD, side);
    UNROLL_INLINED
    for (int i = 0; i < FETCHED(side.extent) / side.width; i++) {
        SHARED real *to =
            stage + unit_term(i * THREADS, side) * pitch + unit_line(i * THREADS, side);
        real unit[4];
        widen_run(unit, values + i * side.width, side.width, as_quads);
        if (side.width == 4 && !side.along_terms) {
            *(SHARED real4 *)to = join_quad(unit);
        } else {
            UNROLL_INLINED
            for (int j = 0; j < side.width; j++)
                to[j * pitch] = unit[j];
        }
    }
}

INLINE void multiply_stage(register_block *block, SHARED const real *stage) {
    SHARED const real4 *row_quads = (SHARED const real4 *)stage + first_row_quad();
    SHARED const real4 *column_quads =
        (SHARED const real4 *)(stage + ROWS_STAGE) + first_column_quad();
    UNROLL
    for (int k = 0; k < DEPTH; k++) {
        real rows[ROWS], columns[COLUMNS];
        read_fragment(rows, ROWS, row_quads + k * STAGE_PITCH(TILE_ROWS) / 4, LANES_DOWN);
        read_fragment(columns, COLUMNS, column_quads + k * STAGE_PITCH(TILE_COLUMNS) / 4,
                      LANES_ACROSS);
        block_multiply(block, 0, rows, columns);
    }
    block_end_step(block);
}

#endif
