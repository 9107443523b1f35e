/* A vector times a matrix on a CPU: a tile is part of one row of D. B is read once, where it lies,
 * and always along its neighbouring elements. */
#include "kernels/cpu/gemm_store.h"

#define STREAMS 8 /* rows or columns of B that are read side by side */
#define AHEAD (512 / (i32)sizeof(element))

/* Where B's terms are neighbours: a dot product for each column. */
INLINE void sum_columns(SHARED real *sums, SHARED const real *x, GLOBAL const element *b, i64 pitch,
                        i32 depth, i32 columns) {
    i32 whole = depth / LANES * LANES;
    NO_UNROLL
    for (i32 j = 0; j < columns; j += STREAMS) {
        vec dots[STREAMS];
        GLOBAL const element *streams[STREAMS];
        UNROLL
        for (int s = 0; s < STREAMS; s++) {
            dots[s] = 0;
            streams[s] = b + min(j + s, columns - 1) * pitch;
        }
        NO_UNROLL
        for (i32 k = 0; k < whole; k += LANES) {
            UNROLL
            for (int s = 0; s < STREAMS; s++) {
                PREFETCH(streams[s] + k + AHEAD);
                dots[s] += VEC_AT(SHARED, x + k) * load_vec(streams[s] + k);
            }
        }
        UNROLL
        for (int s = 0; s < STREAMS; s++)
            sums[j + s] = add_lanes(dots[s]);
    }
    NO_UNROLL
    for (i32 j = 0; j < columns && whole < depth; j++) {
        NO_UNROLL
        for (i32 k = whole; k < depth; k++)
            sums[j] += x[k] * widen(b[j * pitch + k]);
    }
}

/* Where B's columns are neighbours: multiples of its rows. A row's last vector runs over into what
 * follows, and those lanes are never stored. Only rows near the end cannot do that. */
INLINE void sum_rows(SHARED real *sums, SHARED const real *x, GLOBAL const element *b, i64 pitch,
                     i32 depth, i32 columns) {
    NO_UNROLL
    for (i32 j = 0; j < columns; j += LANES)
        VEC_AT(SHARED, sums + j) = 0;
    i32 excess = -columns & (LANES - 1), k = 0;
    i32 safe_depth = depth - (i32)((excess + pitch - 1) / pitch);
    NO_UNROLL
    for (; k + STREAMS <= safe_depth; k += STREAMS) {
        NO_UNROLL
        for (i32 j = 0; j < columns; j += LANES) {
            vec sum = 0;
            UNROLL
            for (int s = 0; s < STREAMS; s++) {
                PREFETCH(b + (k + s + STREAMS) * pitch + j);
                sum += x[k + s] * load_vec(b + (k + s) * pitch + j);
            }
            VEC_AT(SHARED, sums + j) += sum;
        }
    }
    NO_UNROLL
    for (; k < depth; k++) {
        i32 j = 0;
        NO_UNROLL
        for (; j + LANES <= columns; j += LANES)
            VEC_AT(SHARED, sums + j) += x[k] * load_vec(b + k * pitch + j);
        NO_UNROLL
        for (; j < columns; j++)
            sums[j] += x[k] * widen(b[k * pitch + j]);
    }
}

INLINE void stage_vector(SHARED real *x, GLOBAL const element *a, i64 pitch, i32 depth) {
    i32 k = 0;
    NO_UNROLL
    for (; pitch == 1 && k + LANES <= depth; k += LANES)
        VEC_AT(SHARED, x + k) = load_vec(a + k);
    NO_UNROLL
    for (; k < depth; k++)
        x[k] = widen(a[k * pitch]);
}

KERNEL(1, 1)
cpu_gemm_vector(GEMM_OPERANDS, i64 first_block,
                const cpu_gemm_parameters p SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const gemm_geometry *g = &p.geometry;
    SHARED char *memory = first_line(shared_memory);
    SHARED real *sums = (SHARED real *)memory, *x = (SHARED real *)(memory + p.a_at);
    SHARED real *totals = (SHARED real *)(memory + p.totals_at);
    gemm_corner corner = find_corner(g, first_block + BLOCK_INDEX);
    GLOBAL const element *a = OPERAND_AS(const element, a) + a_corner_offset(g, corner);
    GLOBAL const element *b = OPERAND_AS(const element, b) + b_corner_offset(g, corner);
    gemm_outputs outputs = AIM_OUTPUTS(g, corner);
    gemm_part part = {.is_first = true};
    i32 columns = count_columns(g, corner);
    i64 terms = count_terms(g, corner), k = 0;
    NO_UNROLL
    while (!part.is_last) {
        NO_UNROLL
        for (i32 j = 0; j < columns; j += LANES)
            VEC_AT(SHARED, totals + j) = 0;
        NO_UNROLL
        for (i32 chunk = 0; chunk < p.chunks_per_store && k < terms; chunk++, k += p.chunk_depth) {
            i32 depth = (i32)smaller(terms - k, p.chunk_depth);
            stage_vector(x, a + k * g->a.column, g->a.column, depth);
            if (p.is_b_along_k)
                sum_columns(sums, x, b + k, g->b.column, depth, columns);
            else
                sum_rows(sums, x, b + k * g->b.row, g->b.row, depth, columns);
            NO_UNROLL
            for (i32 j = 0; j < columns; j += LANES)
                VEC_AT(SHARED, totals + j) += VEC_AT(SHARED, sums + j);
        }
        part.is_last = k >= terms;
        store_row(g, &outputs, part, 0, 0, totals, columns);
        part.is_first = false;
    }
}
