/* The elementwise operation on a GPU. A thread takes a column, which is up to four elements of x,
 * in several rows of one plane. They are a quad where the output allows. Otherwise they lie far
 * apart, so that neighbouring threads still write neighbouring elements. */
#pragma constants THREADS MIN_BLOCKS WIDE_INDICES

#include "kernels/common/typed_quads.h"

typedef real value_t;

#include "kernels/common/elementwise.h"

/* NVRTC would rather take the plane's number apart again in every row than keep the results. */
#if defined(__CUDACC_RTC__) && !WIDE_INDICES
#define PIN(value) (value = pinned(value))
#else
#define PIN(value) ((void)0)
#endif

typedef struct column {
    index_t x;
    index_t spacing;
    index_t count;
    source sources[4];
} column;

/* From the input's row at `offset`. */
INLINE void read_row(real *values, const elementwise_geometry *g, GLOBAL const char *input,
                     index_t offset, const column *c, bool is_dense) {
    index_t stride = (index_t)g->axes[0].input_stride;
    if (SAMPLING == SAMPLING_IDENTITY || is_dense || !g->axes[0].is_mapped) {
        load_four_as(INPUT_TYPE, values, input, offset + c->x * stride, c->spacing * stride,
                     (i32)c->count, is_dense);
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const source *s = &c->sources[i];
        values[i] = load_as(INPUT_TYPE, input, offset + s->lower * stride);
        if (IS_LINEAR)
            values[i] =
                BLEND(values[i], load_as(INPUT_TYPE, input, offset + s->upper * stride), s->weight);
        else if (s->weight < 0)
            values[i] = g->fill.value;
    }
}

INLINE void sample_input(real *values, const elementwise_geometry *g, GLOBAL const char *input,
                         const plane *in, index_t row, const column *c, bool is_dense) {
    index_t stride = (index_t)g->axes[1].input_stride;
    source s;
    find_source(&s, g, &g->axes[1], row);
    if (!in->has_input || s.weight < 0) {
        values[0] = values[1] = values[2] = values[3] = g->fill.value;
        return;
    }
    if (!IS_LINEAR) {
        read_row(values, g, input, in->input + s.lower * stride, c, is_dense);
        return;
    }
    clear_quad(values);
    i32 corner = in->last_corner;
    NO_UNROLL
    do {
        real weight, lower[4], upper[4];
        index_t offset = find_plane_corner(in, corner, &weight);
        read_row(lower, g, input, offset + s.lower * stride, c, is_dense);
        read_row(upper, g, input, offset + s.upper * stride, c, is_dense);
        UNROLL
        for (int i = 0; i < 4; i++)
            values[i] += weight * BLEND(lower[i], upper[i], s.weight);
        corner = next_corner(in, corner);
    } while (corner != in->last_corner);
}

/* An element beyond the column's count repeats the first. */
INLINE index_t find_x(const column *c, int i) {
    return c->x + (i < c->count ? i * c->spacing : 0);
}

INLINE void find_column_coefficients(real coefficients[4][COEFFICIENTS],
                                     const elementwise_geometry *g, const elementwise_operands *o,
                                     const plane *in, index_t row, const column *c) {
    find_coefficients(coefficients[0], g, o, in, row, c->x);
    UNROLL
    for (int i = 1; i < 4; i++) {
        UNROLL
        for (int k = 0; k < COEFFICIENTS; k++)
            coefficients[i][k] = coefficients[0][k];
    }
    if (!coefficients_vary(g, o, 0))
        return;
    UNROLL
    for (int i = 1; i < 4; i++)
        find_coefficients(coefficients[i], g, o, in, row, find_x(c, i));
}

/* `is_dense` is a constant. It promises quads in every tensor, and no arithmetic but a sum. */
INLINE void run_column(const elementwise_geometry *g, const elementwise_operands *o,
                       const plane *in, const column *c, index_t row, index_t row_step,
                       bool is_dense) {
    const elementwise_axis *along = &g->axes[0], *rows = &g->axes[1];
    index_t other_stride = (index_t)along->other_stride, stride = (index_t)along->output_stride;
    real coefficients[4][COEFFICIENTS];
    UNROLL
    for (int i = 0; i < 4; i++)
        clear_quad(coefficients[i]);
    i32 arithmetic = is_dense && g->arithmetic ? OP_ADD : g->arithmetic;
    i32 varies_by_row = coefficients_vary(g, o, 1);
    PIN(varies_by_row);
    bool is_stale = true;
    NO_UNROLL
    for (; row < (index_t)rows->size.value; row += row_step) {
        real values[4], others[4];
        clear_quad(others);
        if (arithmetic)
            load_four_as(OTHER_TYPE, others, o->other,
                         in->other + row * (index_t)rows->other_stride + c->x * other_stride,
                         c->spacing * other_stride, (i32)c->count, is_dense);
        sample_input(values, g, o->input, in, row, c, is_dense);
        if (is_stale)
            find_column_coefficients(coefficients, g, o, in, row, c);
        is_stale = varies_by_row;
        UNROLL
        for (int i = 0; i < 4; i++)
            values[i] =
                transform(values[i], coefficients[i], others[i], arithmetic, g->activates_last);
        store_four_as(OUTPUT_TYPE, values, o->output,
                      in->output + row * (index_t)rows->output_stride + c->x * stride,
                      c->spacing * stride, (i32)c->count, is_dense);
    }
}

KERNEL(THREADS, MIN_BLOCKS)
simt_elementwise(ELEMENTWISE_OPERANDS, i64 first_block,
                 const simt_elementwise_parameters p SHARED_MEMORY_ARGUMENT) {
    index_t number = ((index_t)first_block + BLOCK_INDEX) * THREADS + THREAD_INDEX;
    if (first_block < 0 || number >= (index_t)p.threads)
        return;
    const elementwise_geometry *g = &p.geometry;
    index_t at = take_index_digit(&number, p.low_columns);
    index_t row = take_index_digit(&number, p.row_threads);
    at += take_index_digit(&number, p.high_columns) * (index_t)p.low_columns.value;
    if (at >= (index_t)p.columns)
        return;
    elementwise_operands o;
    FIND_ELEMENTWISE_OPERANDS(o);
    plane in;
    find_plane(&in, g, &o, number);
    PIN(in.input), PIN(in.other), PIN(in.output), PIN(in.channel), PIN(in.sample),
        PIN(in.has_input);

    bool as_quads = p.allows_quads && is_quad_aligned_as(OUTPUT_TYPE, o.output);
    column c;
    c.x = as_quads ? 4 * at : at;
    c.spacing = as_quads ? 1 : (index_t)p.columns;
    c.count = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        c.count += c.x + i * c.spacing < (index_t)g->axes[0].size.value;
        find_source(&c.sources[i], g, &g->axes[0], find_x(&c, i));
    }
    if (p.is_dense && as_quads && c.count == 4 && is_quad_aligned_as(INPUT_TYPE, o.input) &&
        is_quad_aligned_as(OTHER_TYPE, o.other))
        run_column(g, &o, &in, &c, row, (index_t)p.row_threads.value, true);
    else
        run_column(g, &o, &in, &c, row, (index_t)p.row_threads.value, false);
}
