/* A GEMM on a CPU. One work-item takes a tile of D. For each K block of k it packs B into
 * panels that stay in the second-level cache, and sweeps them with one strip of A after another.
 * Unless PACKS_LOCALLY, its B is the workspace, which has the panels already. */
#pragma constants STORAGE STORES_ACC ACTIVATION
#pragma constants LANES BLOCK_SLOTS BLOCK_CHANNELS STAGES_A PACKS_LOCALLY /* gemm_microkernel.h */
#pragma constants USES_DOT                                                /* pairs.h */

#include "kernels/cpu/gemm_pack.h"
#include "kernels/cpu/gemm_prefetch.h"
#include "kernels/cpu/gemm_store.h"

#define STEP_K 32 /* between two rounds of prefetches */
#define GROUP_ROWS (STAGES_A ? CPU_GEMM_STAGED_STRIPS * BLOCK_SLOTS : BLOCK_SLOTS)

/* A tile's work on one K block. */
typedef struct gemm_k_block {
    i32 rows;
    i32 columns;
    i32 kc;    /* in the rows of pairs.h */
    i32 steps; /* of one strip */
    bool continues_outer_acc;
    bool is_stored;
    gemm_part part;
    epilogue_operands outputs;
    PANEL const real *panels;
    SHARED vec *outer_acc; /* the next block's */
    prefetcher next_a;
    prefetcher next_b;
} gemm_k_block;

INLINE void prefetch_outputs(const gemm_geometry *g, const gemm_k_block *k_block, i32 row,
                             i32 column) {
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++) {
        UNROLL
        for (int i = 0; i < PANEL_CHANNELS; i += CPU_GEMM_LINE_BYTES / sizeof(result_t))
            PREFETCH(k_block->outputs.output + (row + s) * g->d.row + column + i);
    }
}

INLINE void sum_block(gemm_k_block *k_block, INPUTS const real *strip, const i64 *starts,
                      PANEL const real *panel) {
    const i64 pitch = STAGES_A ? BLOCK_SLOTS : 1;
    vec acc[BLOCK_VECTORS];
    clear_acc(acc);
    NO_UNROLL
    for (i32 k = 0; k < k_block->kc; k += STEP_K) {
        step_prefetch(&k_block->next_a);
        step_prefetch(&k_block->next_b);
        multiply_block(acc, strip + k * pitch, starts, pitch, panel + k * PANEL_CHANNELS,
                       min(STEP_K, k_block->kc - k));
    }
    add_to_outer_acc(k_block->outer_acc, acc, !k_block->continues_outer_acc);
}

INLINE void store_block(const gemm_geometry *g, const gemm_k_block *k_block, i32 row, i32 rows,
                        i32 column) {
    i32 columns = min(PANEL_CHANNELS, k_block->columns - column);
    SHARED const vec *outer_acc = k_block->outer_acc;
    NO_UNROLL
    for (i32 s = row; s < row + rows; s++, outer_acc += BLOCK_CHANNELS) {
        if (columns < PANEL_CHANNELS || !stores_vectors(g)) {
            store_row(g, &k_block->outputs, k_block->part, s, column,
                      (SHARED const real *)outer_acc, columns);
            continue;
        }
        UNROLL
        for (int i = 0; i < BLOCK_CHANNELS; i++)
            store_vector(g, &k_block->outputs, k_block->part, s, column + i * LANES, outer_acc[i]);
    }
}

/* Slots past the tile's last row repeat that row. */
INLINE void sweep_strip(const cpu_gemm_parameters *p, gemm_k_block *k_block,
                        INPUTS const real *strip, i32 row) {
    const gemm_geometry *g = &p->geometry;
    i32 rows = min(BLOCK_SLOTS, k_block->rows - row);
    i64 starts[BLOCK_SLOTS];
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = min(s, rows - 1) * (STAGES_A ? 1 : IS_HALF ? p->kc / ROW_K : g->a.row);
    NO_UNROLL
    for (i32 column = 0; column < k_block->columns; column += PANEL_CHANNELS) {
        if (k_block->is_stored && stores_vectors(g))
            prefetch_outputs(g, k_block, row, column);
        sum_block(k_block, strip, starts, k_block->panels + column_start(column, k_block->kc));
        if (k_block->is_stored)
            store_block(g, k_block, row, rows, column);
        k_block->outer_acc += p->k_blocks_per_store > 1 ? BLOCK_VECTORS : 0;
    }
}

/* While one group of rows is at work, the next is fetched; after the last, the next K block's
 * first.
 */
OUTLINE void sweep_k_block(const cpu_gemm_parameters *p, gemm_k_block *k_block,
                           GLOBAL const element *a, i32 next_kc, SHARED real *staged) {
    gemm_strides strides = p->geometry.a;
    NO_UNROLL
    for (i32 row = 0; row < k_block->rows; row += GROUP_ROWS) {
        bool is_last = row + GROUP_ROWS >= k_block->rows;
        i32 next_row = is_last ? 0 : row + GROUP_ROWS, kc = is_last ? next_kc : ROW_K * k_block->kc;
        i32 next_rows = min(GROUP_ROWS, k_block->rows - next_row);
        GLOBAL const element *next =
            a + offset_in(strides, 0, next_row, is_last ? ROW_K * k_block->kc : 0);
#if STAGES_A
        i32 rows = min(GROUP_ROWS, k_block->rows - row);
        k_block->next_a = start_prefetch(next, strides.column, kc, next_rows,
                                         k_block->steps * CPU_GEMM_STAGED_STRIPS);
        stage_strips(staged, a + row, strides.column, k_block->kc, rows);
        NO_UNROLL
        for (i32 i = 0; i < rows; i += BLOCK_SLOTS)
            sweep_strip(p, k_block, staged + i * k_block->kc, row + i);
#else
        k_block->next_a = start_prefetch(next, strides.row, next_rows, kc, k_block->steps);
#if IS_HALF
        NO_UNROLL
        for (i32 s = 0; s < min(BLOCK_SLOTS, k_block->rows - row); s++)
            copy_rows_in(staged + s * (p->kc / ROW_K), a + (row + s) * strides.row, k_block->kc);
        sweep_strip(p, k_block, staged, row);
#else
        sweep_strip(p, k_block, a + row * strides.row, row);
#endif
#endif
    }
}

INLINE prefetcher prefetch_b(const cpu_gemm_parameters *p, const gemm_k_block *k_block,
                             GLOBAL const element *b, i32 kc) {
    i32 steps = k_block->steps * ((k_block->rows + BLOCK_SLOTS - 1) / BLOCK_SLOTS);
    if (p->is_b_along_k)
        return start_prefetch(b, p->geometry.b.column, k_block->columns, kc, steps);
    return start_prefetch(b, p->geometry.b.row, kc, k_block->columns, steps);
}

KERNEL(1, 1)
cpu_gemm_blocks(OPERAND(a), OPERAND(b), EPILOGUE_OPERANDS, i64 first_block,
                const cpu_gemm_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const cpu_gemm_parameters *p = &parameters;
    const gemm_geometry *g = &p->geometry;
    SHARED char *memory = first_line(shared_memory);
    gemm_corner corner = find_corner(g, first_block + BLOCK_INDEX);
    GLOBAL const element *a = OPERAND_AS(const element, a) + a_corner_offset(g, corner);
#if PACKS_LOCALLY
    GLOBAL const element *b = OPERAND_AS(const element, b) + b_corner_offset(g, corner);
#else
    GLOBAL const real *b = find_packed(p, OPERAND_AS(char, b), corner.column, 0);
#endif
    gemm_k_block k_block = {.rows = count_m(g, corner),
                            .columns = count_n(g, corner),
                            .part.is_first = true,
                            .outputs = AIM_OUTPUTS(g, corner)};
    i32 panels = (k_block.columns + PANEL_CHANNELS - 1) / PANEL_CHANNELS, unstored = 0;
    i64 k_count = count_k(g, corner);
    NO_UNROLL
    do {
        i32 kc = (i32)smaller(k_count, p->kc);
        k_block.kc = kc / ROW_K;
        k_count -= kc;
        i32 next_kc = (i32)smaller(k_count, p->kc);
        k_block.steps = panels * max(1, (k_block.kc + STEP_K - 1) / STEP_K);
        k_block.continues_outer_acc = unstored > 0;
        k_block.part.is_last = k_count == 0;
        k_block.is_stored = ++unstored == p->k_blocks_per_store || k_count == 0;
        k_block.outer_acc = (SHARED vec *)(memory + p->outer_acc_at);
#if PACKS_LOCALLY
        pack_panels(p, (SHARED real *)memory, b, k_block.kc, k_block.columns);
        k_block.panels = (SHARED real *)memory;
        b += kc * g->b.row;
        k_block.next_b = prefetch_b(p, &k_block, b, p->prefetches_b ? next_kc : 0);
#else
        k_block.panels = b;
        b += p->outer_acc_at / sizeof(real);
#endif
        sweep_k_block(p, &k_block, a, next_kc, (SHARED real *)(memory + p->a_at));
        a += kc * g->a.column;
        if (k_block.is_stored) {
            k_block.part.is_first = false;
            unstored = 0;
        }
    } while (k_count > 0);
}
