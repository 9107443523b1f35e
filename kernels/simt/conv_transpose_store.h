/* Writes a thread's accumulators to the output of a transposed convolution.
 *
 * Four neighbours in memory are QUAD_ROWS positions by QUAD_COLUMNS columns by QUAD_FOLD folded
 * outputs, the last of these varying fastest. In the direct kernel the columns do. */
#ifndef PM_KERNELS_SIMT_CONV_TRANSPOSE_STORE_H
#define PM_KERNELS_SIMT_CONV_TRANSPOSE_STORE_H

#include "kernels/simt/conv_transpose_walk.h"
#include "kernels/simt/microkernel.h"

#define QUAD_FOLD (4 / (QUAD_ROWS * QUAD_COLUMNS))
#define FOLD_IN_QUAD(i) ((i) / (IS_DIRECT ? QUAD_COLUMNS : 1) % QUAD_FOLD)
#define COLUMN_IN_QUAD(i) ((i) / (IS_DIRECT ? 1 : QUAD_FOLD) % QUAD_COLUMNS)

/* Only a thin layer has so little else to do that pairs are worth their code. */
#define STORES_PAIRS (IS_DIRECT && !STORES_BY_LANES && FOLD == 2 && QUAD_COLUMNS == 1 && !IS_F64)

/* A thread of the direct kernel has 32 bytes or more in a row, so each of its quads of f32 is half
 * a sector. Two threads then trade quads, where the dialect can and neither may have left. */
#if IS_DIRECT && defined(FROM_NEIGHBOUR)
#define TRADES_QUADS                                                                               \
    (STAGED_CHANNELS && !IS_F64 && (!IS_HALF || STORES_ACC) && QUAD_ROWS < THREAD_M)
#else
#define TRADES_QUADS 0
#endif

/* An output lies at the sum of its row's and its column's offset. */
typedef struct output_places {
    i64 row_offsets[THREAD_M];
    i32 row_outputs[THREAD_M]; /* how many of the FOLD exist */
    index_t column_offsets[THREAD_N];
    real biases[THREAD_N];
    real slopes[THREAD_N];
} output_places;

/* The offset of a column that does not exist. */
#define NO_COLUMN (-1)

/* Gives the offset of a position's first output. `room` is the count of outputs from there to the
 * end of the row: 0 or less if it does not exist. */
INLINE i64 find_output(const simt_conv_transpose_parameters *p, const block_share *share,
                       const position *place, index_t *room) {
    index_t offset = share->group * (index_t)p->output_group_stride +
                     share->split * (index_t)p->output_split_stride;
    bool exists = place->sample < (index_t)p->batch;
    UNROLL
    for (int a = 0; a < AXES; a++) {
        index_t index = place->at[a] * (index_t)p->axes[a].stride + share->phases[a];
        offset += index * (index_t)p->axes[a].output_stride;
        if (a == AXIS_W)
            *room = exists ? p->axes[a].output - index * FOLD : 0;
        else
            exists = exists && index < p->axes[a].output;
    }
    return place->sample * p->output_batch_stride + offset;
}

INLINE i32 outputs_in_room(index_t room) {
    return room <= 0 ? 0 : room < FOLD ? (i32)room : FOLD;
}

INLINE real load_bias(const simt_conv_transpose_parameters *p, const epilogue_operands *from,
                      i32 group, i32 channel) {
    bool exists = from->bias && channel < p->out_channels;
    return exists ? FROM_RESULT(from->bias[group * p->out_channels + channel]) : 0;
}

INLINE real load_slope(const simt_conv_transpose_parameters *p, const epilogue_operands *from,
                       i32 group, i32 channel) {
    return find_slope(&p->epilogue, from->slopes + (group * p->out_channels + channel),
                      channel < p->out_channels);
}

INLINE void read_quad(real *values, const accumulators *block, int fold, int row, int column) {
    UNROLL
    for (int i = 0; i < 4; i++)
        values[i] =
            block->acc[ACC_INDEX(fold + FOLD_IN_QUAD(i), row + i / (QUAD_FOLD * QUAD_COLUMNS),
                                 column + COLUMN_IN_QUAD(i))];
}

INLINE void store_quads(const accumulators *block, const output_places *places,
                        GLOBAL result_t *row_start, int fold, int row) {
    UNROLL
    for (int column = 0; column < THREAD_N; column += QUAD_COLUMNS) {
        real values[4];
        read_quad(values, block, fold, row, column);
        if (places->column_offsets[column] != NO_COLUMN)
            store_result_quad(row_start + places->column_offsets[column], values);
    }
}

INLINE void store_elements(const accumulators *block, const output_places *places,
                           GLOBAL result_t *row_start, int fold, int row) {
    UNROLL
    for (int column = 0; column < THREAD_N; column++)
        if (places->column_offsets[column] != NO_COLUMN)
            row_start[places->column_offsets[column]] =
                TO_RESULT(block->acc[ACC_INDEX(fold, row, column)]);
}

INLINE void store_rows(const simt_conv_transpose_parameters *p, const accumulators *block,
                       const output_places *places, GLOBAL result_t *output, bool has_quads) {
    UNROLL
    for (int i = 0; i < THREAD_M * FOLD; i++) {
        int row = i / FOLD, fold = i % FOLD;
        if (has_quads && (row % QUAD_ROWS != 0 || fold % QUAD_FOLD != 0))
            continue;
        GLOBAL result_t *row_start =
            output + places->row_offsets[row] + fold * p->output_fold_stride;
        if (fold >= places->row_outputs[row])
            continue;
        if (has_quads)
            store_quads(block, places, row_start, fold, row);
        else
            store_elements(block, places, row_start, fold, row);
    }
}

#if TRADES_QUADS
typedef struct placed_quad {
    real values[4];
    i64 offset; /* negative if it does not exist */
} placed_quad;

/* Numbers the thread's quads in the order of memory. */
INLINE placed_quad find_quad(const simt_conv_transpose_parameters *p, const accumulators *block,
                             const output_places *places, int number) {
    int folds = FOLD / QUAD_FOLD, rows = THREAD_M / QUAD_ROWS, columns = THREAD_N / QUAD_COLUMNS;
    int column = (QUAD_COLUMNS > 1 ? number % columns : number / (folds * rows)) * QUAD_COLUMNS;
    int along_width = QUAD_COLUMNS > 1 ? number / columns : number % (folds * rows);
    int fold = along_width % folds * QUAD_FOLD, row = along_width / folds * QUAD_ROWS;
    placed_quad quad;
    read_quad(quad.values, block, fold, row, column);
    bool exists = fold < places->row_outputs[row] && places->column_offsets[column] != NO_COLUMN;
    i64 in_row = fold * p->output_fold_stride + places->column_offsets[column];
    quad.offset = exists ? places->row_offsets[row] + in_row : -1;
    return quad;
}

/* Leaves the even thread both threads' first quads, and the odd one their second quads. */
INLINE void trade_quads(placed_quad *first, placed_quad *second) {
    bool is_odd = THREAD_INDEX % 2;
    placed_quad taken = is_odd ? *first : *second;
    taken.offset = FROM_NEIGHBOUR(taken.offset);
    UNROLL
    for (int i = 0; i < 4; i++)
        taken.values[i] = FROM_NEIGHBOUR(taken.values[i]);
    *first = is_odd ? taken : *first;
    *second = is_odd ? *second : taken;
}

INLINE void store_sectors(const simt_conv_transpose_parameters *p, const accumulators *block,
                          const output_places *places, GLOBAL result_t *output) {
    UNROLL
    for (int i = 0; i < THREAD_ACC / 4; i += 2) {
        placed_quad first = find_quad(p, block, places, i);
        placed_quad second = find_quad(p, block, places, i + 1);
        trade_quads(&first, &second);
        if (first.offset >= 0)
            store_result_quad(output + first.offset, first.values);
        if (second.offset >= 0)
            store_result_quad(output + second.offset, second.values);
    }
}
#endif

#if STORES_PAIRS
INLINE void store_pairs(const accumulators *block, const output_places *places,
                        GLOBAL result_t *output) {
    UNROLL
    for (int i = 0; i < THREAD_M * THREAD_N; i++) {
        int row = i / THREAD_N, column = i % THREAD_N;
        if (places->row_outputs[row] > 0 && places->column_offsets[column] != NO_COLUMN)
            store_result_pair(output + places->row_offsets[row] + places->column_offsets[column],
                              block->acc[ACC_INDEX(0, row, column)],
                              block->acc[ACC_INDEX(1, row, column)]);
    }
}
#endif

INLINE void add_residual(const simt_conv_transpose_parameters *p, accumulators *block,
                         const output_places *places, GLOBAL const result_t *residual) {
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++) {
        int fold = i / (THREAD_M * THREAD_N), row = i / THREAD_N % THREAD_M, column = i % THREAD_N;
        i64 offset = places->row_offsets[row] + fold * p->output_fold_stride;
        if (fold < places->row_outputs[row] && places->column_offsets[column] != NO_COLUMN)
            block->acc[i] += FROM_RESULT(residual[offset + places->column_offsets[column]]);
    }
}

INLINE void finish_block(const simt_conv_transpose_parameters *p, accumulators *block,
                         const output_places *places, const epilogue_operands *to) {
    block_finish(block, places->biases);
    if (HAS_RESIDUAL)
        add_residual(p, block, places, to->residual);
    if (activates(&p->epilogue))
        block_activate(block, places->slopes);
}

INLINE bool stores_quads(const simt_conv_transpose_parameters *p, GLOBAL const result_t *output) {
    return p->output_has_quads && IS_QUAD_ALIGNED(result_t, output);
}

INLINE void store_block(const simt_conv_transpose_parameters *p, const accumulators *block,
                        const output_places *places, GLOBAL result_t *output) {
    if (stores_quads(p, output))
#if TRADES_QUADS
        store_sectors(p, block, places, output);
#else
        store_rows(p, block, places, output, true);
#endif
#if STORES_PAIRS
    else if (p->output_has_pairs && (u64)output % (2 * sizeof(result_t)) == 0)
        store_pairs(block, places, output);
#endif
    else
        store_rows(p, block, places, output, false);
}

#endif
