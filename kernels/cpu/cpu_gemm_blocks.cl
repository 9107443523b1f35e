/* A matrix product on a CPU. One work-item takes a tile of D. For each chunk of k it packs B into
 * panels that stay in the second-level cache, and sweeps them with one strip of A after another.
 * Unless PACKS_LOCALLY, its B is the workspace, which has the panels already. */
#include "kernels/cpu/gemm_pack.h"
#include "kernels/cpu/gemm_prefetch.h"
#include "kernels/cpu/gemm_store.h"

#define STEP_DEPTH 32 /* terms between two rounds of prefetches */
#define GROUP_ROWS (STAGES_A ? CPU_GEMM_STAGED_STRIPS * BLOCK_SLOTS : BLOCK_SLOTS)

/* A tile's work on one chunk. */
typedef struct gemm_chunk {
    i32 rows;
    i32 columns;
    i32 depth;
    i32 steps; /* of one strip */
    bool continues_totals;
    bool is_stored;
    gemm_part part;
    gemm_outputs outputs;
    PANEL const real *panels;
    SHARED vec *totals; /* the next block's */
    prefetcher next_a;
    prefetcher next_b;
} gemm_chunk;

INLINE void prefetch_outputs(const gemm_geometry *g, const gemm_chunk *chunk, i32 row, i32 column) {
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++) {
        UNROLL
        for (int i = 0; i < PANEL_CHANNELS; i += CPU_GEMM_LINE_BYTES / sizeof(gemm_result))
            PREFETCH(chunk->outputs.d + (row + s) * g->d.row + column + i);
    }
}

INLINE void sum_block(gemm_chunk *chunk, INPUTS const real *strip, const i64 *starts,
                      PANEL const real *panel) {
    const i64 pitch = STAGES_A ? BLOCK_SLOTS : 1;
    vec sums[BLOCK_VECTORS];
    clear_sums(sums);
    NO_UNROLL
    for (i32 k = 0; k < chunk->depth; k += STEP_DEPTH) {
        step_prefetch(&chunk->next_a);
        step_prefetch(&chunk->next_b);
        multiply_block(sums, strip + k * pitch, starts, pitch, panel + k * PANEL_CHANNELS,
                       min(STEP_DEPTH, chunk->depth - k));
    }
    add_to_totals(chunk->totals, sums, !chunk->continues_totals);
}

INLINE void store_block(const gemm_geometry *g, const gemm_chunk *chunk, i32 row, i32 rows,
                        i32 column) {
    i32 columns = min(PANEL_CHANNELS, chunk->columns - column);
    SHARED const vec *totals = chunk->totals;
    NO_UNROLL
    for (i32 s = row; s < row + rows; s++, totals += BLOCK_CHANNELS) {
        if (columns < PANEL_CHANNELS || !stores_vectors(g)) {
            store_row(g, &chunk->outputs, chunk->part, s, column, (SHARED const real *)totals,
                      columns);
            continue;
        }
        UNROLL
        for (int i = 0; i < BLOCK_CHANNELS; i++)
            store_vector(g, &chunk->outputs, chunk->part, s, column + i * LANES, totals[i]);
    }
}

/* Slots past the tile's last row repeat that row. */
INLINE void sweep_strip(const cpu_gemm_parameters *p, gemm_chunk *chunk, INPUTS const real *strip,
                        i32 row) {
    const gemm_geometry *g = &p->geometry;
    i32 rows = min(BLOCK_SLOTS, chunk->rows - row);
    i64 starts[BLOCK_SLOTS];
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = min(s, rows - 1) * (STAGES_A ? 1 : IS_HALF ? p->chunk_depth : g->a.row);
    NO_UNROLL
    for (i32 column = 0; column < chunk->columns; column += PANEL_CHANNELS) {
        if (chunk->is_stored && stores_vectors(g))
            prefetch_outputs(g, chunk, row, column);
        sum_block(chunk, strip, starts, chunk->panels + column_start(column, chunk->depth));
        if (chunk->is_stored)
            store_block(g, chunk, row, rows, column);
        chunk->totals += p->chunks_per_store > 1 ? BLOCK_VECTORS : 0;
    }
}

/* While one group of rows is at work, the next is fetched; after the last, the next chunk's first.
 */
OUTLINE void sweep_chunk(const cpu_gemm_parameters *p, gemm_chunk *chunk, GLOBAL const element *a,
                         i32 next_depth, SHARED real *staged) {
    gemm_strides strides = p->geometry.a;
    NO_UNROLL
    for (i32 row = 0; row < chunk->rows; row += GROUP_ROWS) {
        bool is_last = row + GROUP_ROWS >= chunk->rows;
        i32 next_row = is_last ? 0 : row + GROUP_ROWS, depth = is_last ? next_depth : chunk->depth;
        i32 next_rows = min(GROUP_ROWS, chunk->rows - next_row);
        GLOBAL const element *next =
            a + offset_in(strides, 0, next_row, is_last ? chunk->depth : 0);
#if STAGES_A
        i32 rows = min(GROUP_ROWS, chunk->rows - row);
        chunk->next_a = start_prefetch(next, strides.column, depth, next_rows,
                                       chunk->steps * CPU_GEMM_STAGED_STRIPS);
        stage_strips(staged, a + row, strides.column, chunk->depth, rows);
        NO_UNROLL
        for (i32 i = 0; i < rows; i += BLOCK_SLOTS)
            sweep_strip(p, chunk, staged + i * chunk->depth, row + i);
#else
        chunk->next_a = start_prefetch(next, strides.row, next_rows, depth, chunk->steps);
#if IS_HALF
        NO_UNROLL
        for (i32 s = 0; s < min(BLOCK_SLOTS, chunk->rows - row); s++)
            copy_in(staged + s * p->chunk_depth, a + (row + s) * strides.row, chunk->depth);
        sweep_strip(p, chunk, staged, row);
#else
        sweep_strip(p, chunk, a + row * strides.row, row);
#endif
#endif
    }
}

INLINE prefetcher prefetch_b(const cpu_gemm_parameters *p, const gemm_chunk *chunk,
                             GLOBAL const element *b, i32 depth) {
    i32 steps = chunk->steps * ((chunk->rows + BLOCK_SLOTS - 1) / BLOCK_SLOTS);
    if (p->is_b_along_k)
        return start_prefetch(b, p->geometry.b.column, chunk->columns, depth, steps);
    return start_prefetch(b, p->geometry.b.row, depth, chunk->columns, steps);
}

KERNEL(1, 1)
cpu_gemm_blocks(GEMM_OPERANDS, i64 first_block,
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
    gemm_chunk chunk = {.rows = count_rows(g, corner),
                        .columns = count_columns(g, corner),
                        .part.is_first = true,
                        .outputs = AIM_OUTPUTS(g, corner)};
    i32 panels = (chunk.columns + PANEL_CHANNELS - 1) / PANEL_CHANNELS, unstored = 0;
    i64 terms = count_terms(g, corner);
    NO_UNROLL
    do {
        chunk.depth = (i32)smaller(terms, p->chunk_depth);
        terms -= chunk.depth;
        i32 next_depth = (i32)smaller(terms, p->chunk_depth);
        chunk.steps = panels * max(1, (chunk.depth + STEP_DEPTH - 1) / STEP_DEPTH);
        chunk.continues_totals = unstored > 0;
        chunk.part.is_last = terms == 0;
        chunk.is_stored = ++unstored == p->chunks_per_store || terms == 0;
        chunk.totals = (SHARED vec *)(memory + p->totals_at);
#if PACKS_LOCALLY
        pack_panels(p, (SHARED real *)memory, b, chunk.depth, chunk.columns);
        chunk.panels = (SHARED real *)memory;
        b += chunk.depth * g->b.row;
        chunk.next_b = prefetch_b(p, &chunk, b, p->prefetches_b ? next_depth : 0);
#else
        chunk.panels = b;
        b += p->totals_at / sizeof(real);
#endif
        sweep_chunk(p, &chunk, a, next_depth, (SHARED real *)(memory + p->a_at));
        a += chunk.depth * g->a.column;
        if (chunk.is_stored) {
            chunk.part.is_first = false;
            unstored = 0;
        }
    } while (terms > 0);
}
