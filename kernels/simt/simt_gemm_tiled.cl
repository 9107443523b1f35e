/* A matrix product on a GPU: a block computes TILE_ROWS x TILE_COLUMNS outputs.
 *
 * While the threads multiply one stage of shared memory, the next step is on its way to their
 * registers. With two stages, one barrier a step is enough. */
#define FOLD 1

#include "kernels/simt/gemm_parameters.h"
#include "kernels/simt/gemm_stage.h"
#include "kernels/simt/gemm_store.h"

#define A_STAGE (DEPTH * STAGE_PITCH(TILE_ROWS))
#define STAGE (A_STAGE + DEPTH * STAGE_PITCH(TILE_COLUMNS))

INLINE void multiply_stage(register_block *block, SHARED const real *stage) {
    SHARED const quad *a = (SHARED const quad *)stage + first_row_quad();
    SHARED const quad *b = (SHARED const quad *)(stage + A_STAGE) + first_column_quad();
    UNROLL
    for (int k = 0; k < DEPTH; k++) {
        real rows[ROWS], columns[COLUMNS];
        UNROLL
        for (int i = 0; i < ROWS / 4; i++)
            split_quad(rows + 4 * i, a[k * STAGE_PITCH(TILE_ROWS) / 4 + i * LANES_DOWN]);
        UNROLL
        for (int i = 0; i < COLUMNS / 4; i++)
            split_quad(columns + 4 * i, b[k * STAGE_PITCH(TILE_COLUMNS) / 4 + i * LANES_ACROSS]);
        block_multiply(block, 0, rows, columns);
    }
}

/* Even with no terms it takes a step, of zeros: no barrier may depend on a branch. */
INLINE void sum_part(register_block *block, stage_source *a, stage_source *b, i32 terms,
                     SHARED real *stages) {
    real a_values[4 * FETCHED_QUADS(TILE_ROWS)], b_values[4 * FETCHED_QUADS(TILE_COLUMNS)];
    fetch_step(a_values, a, terms, TILE_ROWS, A_ALONG_K);
    fetch_step(b_values, b, terms, TILE_COLUMNS, B_ALONG_K);
    block_clear(block);
    int stage = 0;
    NO_UNROLL
    do {
        write_stage(stages + stage, a_values, TILE_ROWS, A_ALONG_K);
        write_stage(stages + stage + A_STAGE, b_values, TILE_COLUMNS, B_ALONG_K);
        terms -= DEPTH;
        if (terms > 0) {
            fetch_step(a_values, a, terms, TILE_ROWS, A_ALONG_K);
            fetch_step(b_values, b, terms, TILE_COLUMNS, B_ALONG_K);
        }
        BARRIER();
        multiply_stage(block, stages + stage);
        stage ^= STAGE;
    } while (terms > 0);
}

KERNEL(THREADS, MIN_BLOCKS)
simt_gemm_tiled(GEMM_OPERANDS, i64 first_block,
                const simt_gemm_parameters p SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const gemm_geometry *g = &p.geometry;
    gemm_corner corner = find_corner(g, first_block + BLOCK_INDEX);
    i32 rows = count_rows(g, corner), columns = count_columns(g, corner);
    stage_source a = open_source(OPERAND_AS(const real, a) + a_corner_offset(g, corner),
                                 A_ALONG_K ? g->a.row : g->a.column, rows, TILE_ROWS, A_ALONG_K);
    stage_source b =
        open_source(OPERAND_AS(const real, b) + b_corner_offset(g, corner),
                    B_ALONG_K ? g->b.column : g->b.row, columns, TILE_COLUMNS, B_ALONG_K);
    gemm_outputs outputs = AIM_OUTPUTS(g, corner);
    gemm_part part = {true, false};
    i64 terms = count_terms(g, corner);
    NO_UNROLL
    do {
        register_block block;
        sum_part(&block, &a, &b, (i32)smaller(terms, p.part_depth), (SHARED real *)shared_memory);
        terms -= p.part_depth;
        part.is_last = terms <= 0;
        BARRIER();
        if (stores_quads(g, &outputs, columns))
            store_quads(g, &outputs, part, &block, rows);
        else
            store_elements(g, &outputs, part, &block, rows, columns, (SHARED real *)shared_memory);
        part.is_first = false;
        BARRIER();
    } while (terms > 0);
}
