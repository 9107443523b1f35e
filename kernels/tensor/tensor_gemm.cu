/* A matrix product on tensor cores. */
#include "kernels/gemm_tile.h"
#include "kernels/tensor/slices.h"
#include "kernels/tensor/store.h"

/* Walks along the terms of one matrix. */
template <class Tile, bool ALONG_K> struct matrix_loader {
    const element *own; /* the thread's first chunk */
    const element *at_index, *at_term;
    i64 index_stride, term_stride;
    i32 indices_left;
    index_t terms_left;
    bool is_aligned;

    METHOD matrix_loader(const element *corner, i64 between_indices, i64 between_terms, i32 indices,
                         index_t terms)
        : index_stride(between_indices), term_stride(between_terms),
          indices_left(pinned(indices - Tile::first_index())),
          terms_left(terms - Tile::first_term()),
          is_aligned(pinned((i32)is_aligned_to(corner, TENSOR_CHUNK_BYTES))) {
        if constexpr (Tile::IS_COPIED)
            (ALONG_K ? term_stride : index_stride) = 1;
        own =
            pinned(corner + Tile::first_index() * index_stride + Tile::first_term() * term_stride);
    }

    METHOD i64 element_stride() const {
        return ALONG_K ? term_stride : index_stride;
    }

    /* Each address follows from the one before, since there are no registers for all offsets. */
    METHOD chunk_source find(int i, int j) {
        if (j == 0)
            at_index = i == 0 ? own : pinned(at_index + Tile::INDEX_STEP * index_stride);
        at_term = j == 0 ? at_index : pinned(at_term + Tile::TERM_STEP * term_stride);
        return {at_term, indices_left - i * Tile::INDEX_STEP,
                in_step(terms_left) - j * Tile::TERM_STEP};
    }

    METHOD void advance() {
        own += DEPTH * term_stride;
        terms_left -= DEPTH;
    }
};

struct product_loader {
    matrix_loader<a_tile, A_ALONG_K> a;
    matrix_loader<b_tile, B_ALONG_K> b;
    index_t steps;

    METHOD void fetch(next_step &step) {
        step.fetch_a(a.is_aligned, a.element_stride(),
                     [&](int, int i, int j) LAMBDA { return a.find(i, j); });
        step.fetch_b(b.is_aligned, b.element_stride(),
                     [&](int, int i, int j) LAMBDA { return b.find(i, j); });
        a.advance();
        b.advance();
    }
};

KERNEL(THREADS, MIN_BLOCKS)
tensor_gemm(GEMM_OPERANDS, OPERAND(workspace), i64 first_block, const tensor_gemm_parameters p) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const gemm_geometry *g = &p.geometry;
    block_share share = find_share(p.slicing, first_block + BLOCK_INDEX, g->k);
    gemm_corner at = find_corner(g, share.tile);
    i32 rows = count_rows(g, at), columns = count_columns(g, at);
    gemm_outputs outputs = AIM_OUTPUTS(g, at);

    /* The bias follows the rows or the columns. */
    place_tables &tables = find_tables(shared_memory);
    tables.fill(
        [&](i32 row) LAMBDA {
            bool has_bias = outputs.bias && g->bias.row != 0 && row < rows;
            return place{row * g->d.row, row_flags(row < rows),
                         read_element_if(outputs.bias + row * g->bias.row, has_bias)};
        },
        [&](i32 column, i32) LAMBDA {
            bool has_bias = outputs.bias && g->bias.row == 0 && column < columns;
            return place{column * g->d.column, column_flags(column < columns),
                         read_element_if(outputs.bias + column * g->bias.column, has_bias)};
        });

    float alpha = g->scalars.alpha.value, beta = g->scalars.beta.value;
    index_t terms = alpha == 0 ? 0 : (index_t)share.terms;
    product_loader loader = {
        {OPERAND_AS(const element, a) + offset_in(g->a, at.batch, at.row, share.first_term),
         g->a.row, g->a.column, rows, terms},
        {OPERAND_AS(const element, b) + offset_in(g->b, at.batch, share.first_term, at.column),
         g->b.column, g->b.row, columns, terms},
        (terms + DEPTH - 1) / DEPTH};
    thread_sums sums;
    if (!find_sums(sums, loader, p.slicing, share, OPERAND_AS(float4, workspace), shared_memory))
        return;

    scale_sums(sums, tables, alpha);
    if (outputs.c)
        add_scaled(sums, tables, beta, outputs.c, g->c.row,
                   [&](i32 column) LAMBDA { return column * g->c.column; });
    store_sums(sums, tables, outputs.d, g->relu, p.has_pairs);
}
