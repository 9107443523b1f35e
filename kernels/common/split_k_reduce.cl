/* Adds the partial sums of split-K, which already hold alpha, and applies the epilogue. A thread
 * takes one output, or a quad of neighbours. With an alpha of 0 the sums are not read. */
#pragma constants STORAGE STORES_ACC ACTIVATION WIDE_INDICES
#pragma constants READS_ELEMENTS /* the sums are a vendor's output, in the output's own type */

#include "kernels/common/epilogue.h"
#include "kernels/common/split_k.h"
#include "kernels/common/typed_quads.h"

#define RESULT_TYPE (STORES_ACC && IS_HALF ? TYPE_F32 : STORAGE)

#if READS_ELEMENTS
typedef element partial_t;
#define WIDEN_PARTIAL(value) widen(value)
#else
typedef real partial_t;
#define WIDEN_PARTIAL(value) (value)
#endif

INLINE real add_splits(GLOBAL const partial_t *partials, i32 splits, i64 stride) {
    real sum = 0;
    NO_UNROLL
    for (i32 first = 0; first < splits; first += SPLIT_K_LOADS) {
        real values[SPLIT_K_LOADS];
        UNROLL
        for (int i = 0; i < SPLIT_K_LOADS; i++, partials += stride)
            values[i] = first + i < splits ? WIDEN_PARTIAL(*partials) : 0;
        UNROLL
        for (int i = 0; i < SPLIT_K_LOADS; i++)
            sum += values[i];
    }
    return sum;
}

INLINE void add_quads(real *sums, GLOBAL const real *partials, i32 splits, i64 stride) {
    clear_quad(sums);
    NO_UNROLL
    for (i32 first = 0; first < splits; first += SPLIT_K_LOADS) {
        real values[4 * SPLIT_K_LOADS];
        UNROLL
        for (int i = 0; i < SPLIT_K_LOADS; i++, partials += stride) {
            clear_quad(values + 4 * i);
            if (first + i < splits)
                spread_quad(values + 4 * i, 1, *(GLOBAL const real4 *)partials);
        }
        UNROLL
        for (int i = 0; i < 4 * SPLIT_K_LOADS; i++)
            sums[i % 4] += values[i];
    }
}

INLINE real finish(const epilogue_parameters *e, const epilogue_operands *from, real sum,
                   i64 channel, i64 residual) {
    if (from->residual)
        sum += e->beta.value * FROM_RESULT(from->residual[residual]);
    if (from->bias)
        sum += FROM_RESULT(from->bias[channel]);
    return activate(sum, find_slope(e, from->slopes + channel, true));
}

KERNEL(SPLIT_K_THREADS, 1)
split_k_reduce(OPERAND(partials), EPILOGUE_OPERANDS, i64 first_block,
               const split_k_parameters p SHARED_MEMORY_ARGUMENT) {
    i64 number = (first_block + BLOCK_INDEX) * SPLIT_K_THREADS + THREAD_INDEX;
    if (first_block < 0 || number * p.own.size >= p.elements)
        return;
    i64 partial = 0, channel = 0, residual = 0, output = 0;
    i32 short_number = (i32)number;
    UNROLL
    for (int i = 0; i < SPLIT_K_RANK; i++) {
        const split_k_dimension *d = &p.dimensions[i];
        i64 at = WIDE_INDICES ? take_long_digit(&number, d->size)
                              : take_digit(&short_number, d->divisor);
        partial += at * d->partial_stride;
        channel += at * d->bias_stride;
        residual += at * d->residual_stride;
        output += at * d->output_stride;
    }
    const epilogue_parameters *e = &p.epilogue;
    epilogue_operands to = FIND_EPILOGUE_OPERANDS(e);
    GLOBAL const partial_t *partials = OPERAND_AS(const partial_t, partials) + partial;
    i32 splits = e->alpha.value == 0 ? 0 : (i32)p.splits;
    if (READS_ELEMENTS || p.own.size == 1) {
        real sum = add_splits(partials, splits, p.split_stride);
        to.output[output] = TO_RESULT(finish(e, &to, sum, channel, residual));
        return;
    }
    real sums[4];
    add_quads(sums, (GLOBAL const real *)partials, splits, p.split_stride);
    UNROLL
    for (int i = 0; i < 4; i++)
        sums[i] = finish(e, &to, sums[i], channel + i * p.own.bias_stride,
                         residual + i * p.own.residual_stride);
    store_four_as(RESULT_TYPE, sums, (GLOBAL char *)(to.output + output), 0, 1, 4, false);
}
