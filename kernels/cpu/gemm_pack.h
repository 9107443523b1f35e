/* Brings parts of A and B into the order in which the microkernel reads them. Here `kc`
 * counts the rows of pairs.h, and strides count elements. */
#ifndef PM_KERNELS_CPU_GEMM_PACK_H
#define PM_KERNELS_CPU_GEMM_PACK_H

#include "kernels/common/gemm_tile.h"
#include "kernels/cpu/gemm_parameters.h"

#define IN_PAIRS USES_DOT
#include "kernels/cpu/pairs.h"

#define MULTIPLY_ADD multiply_add
#include "kernels/cpu/gemm_microkernel.h"

/* One line more than a panel fills, so that the rows of neighbouring panels take other cache sets.
 */
INLINE i32 panel_pitch(i32 kc) {
    return kc * PANEL_CHANNELS + CPU_GEMM_LINE_BYTES / (i32)sizeof(real);
}

/* Where a column starts in the panels, which are [column / PANEL_CHANNELS][kc][PANEL_CHANNELS].
 */
INLINE i32 column_start(i32 column, i32 kc) {
    return (u32)column / PANEL_CHANNELS * panel_pitch(kc) + (u32)column % PANEL_CHANNELS;
}

INLINE i64 count_k_blocks(const cpu_gemm_parameters *p) {
    return (p->geometry.k + p->kc - 1) / p->kc;
}

/* In the workspace, each K block's panels take the room that they would in local memory. */
INLINE GLOBAL real *find_packed(const cpu_gemm_parameters *p, GLOBAL char *workspace, i64 column,
                                i64 k_block) {
    workspace += -(size_t)workspace % CPU_GEMM_LINE_BYTES;
    return (GLOBAL real *)(workspace + (column / p->geometry.tile_n * count_k_blocks(p) + k_block) *
                                           p->outer_acc_at);
}

INLINE void copy_rows(PANEL real *panels, GLOBAL const element *b, i64 pitch, i32 kc, i32 columns) {
    NO_UNROLL
    for (i32 k = 0; k < kc; k++, b += ROW_K * pitch) {
        NO_UNROLL
        for (i32 j = 0; j < columns; j += LANES)
            VEC_AT(PANEL, panels + column_start(j, kc) + k * PANEL_CHANNELS) =
                gather_rows(b + j, pitch);
    }
}

/* Turns squares of LANES columns. The last square overlaps the one before, to save a tail. */
INLINE void turn_columns(PANEL real *panels, GLOBAL const element *b, i64 pitch, i32 kc,
                         i32 columns) {
    NO_UNROLL
    for (i32 j = 0; j < columns; j += LANES) {
        NO_UNROLL
        for (i32 next = 0; next < kc; next += LANES) {
            i32 k = min(next, kc - LANES);
            vec square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load_rows(b + (j + i) * pitch + ROW_K * k);
            INTERLEAVE(square, LANES);
            UNROLL
            for (int i = 0; i < LANES; i++)
                VEC_AT(PANEL, panels + column_start(j, kc) + (k + i) * PANEL_CHANNELS) = square[i];
        }
    }
}

/* Columns that fill up the last panel are zero, since stale ones could be slow subnormals. */
OUTLINE void pack_panels(const cpu_gemm_parameters *p, PANEL real *panels, GLOBAL const element *b,
                         i32 kc, i32 columns) {
    gemm_strides strides = p->geometry.b;
    i32 whole = p->is_b_along_k && kc < LANES ? 0 : columns / LANES * LANES;
    if (p->is_b_along_k)
        turn_columns(panels, b, strides.column, kc, whole);
    else
        copy_rows(panels, b, strides.row, kc, whole);
    NO_UNROLL
    for (i32 j = whole; j < columns || j % PANEL_CHANNELS != 0; j += LANES) {
        PANEL real *to = panels + column_start(j, kc);
        NO_UNROLL
        for (i32 k = 0; k < kc; k++, to += PANEL_CHANNELS) {
            VEC_AT(PANEL, to) = 0;
            NO_UNROLL
            for (i32 i = 0; i < min(LANES, columns - j); i++)
                to[i] = gather_row(b + offset_in(strides, 0, ROW_K * k, j + i), strides.row);
        }
    }
}

/* For an A whose rows are neighbours: stages them as [row / BLOCK_SLOTS][kc][BLOCK_SLOTS]. */
INLINE void stage_strips(SHARED real *strips, GLOBAL const element *a, i64 pitch, i32 kc,
                         i32 rows) {
    NO_UNROLL
    for (i32 k = 0; k < kc; k++, a += ROW_K * pitch, strips += BLOCK_SLOTS) {
        i32 row = 0;
        NO_UNROLL
        for (; row + BLOCK_SLOTS <= rows; row += BLOCK_SLOTS) {
            real strip[BLOCK_SLOTS];
            UNROLL
            for (int s = 0; s < BLOCK_SLOTS; s++)
                strip[s] = gather_row(a + row + s, pitch);
            UNROLL
            for (int s = 0; s < BLOCK_SLOTS; s++)
                strips[row * kc + s] = strip[s];
        }
        NO_UNROLL
        for (int s = 0; row + s < rows; s++)
            strips[row * kc + s] = gather_row(a + row + s, pitch);
    }
}

#endif
