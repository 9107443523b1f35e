/* Writes a block's accumulators. An output's address is its row's offset plus its column's, so each
 * is found once, and kept in a table in shared memory.
 *
 * A *run* is what a thread stores at once: RUN_COLUMNS by RUN_FOLDS by RUN_ROWS outputs, the first
 * of these varying fastest. They are neighbours in memory, aligned to their size, and exist
 * together. A thread has neighbouring rows where they are dealt (see operand_tile.h), and
 * neighbouring columns where the loader follows column_at(). */
#ifndef PM_KERNELS_TENSOR_STORE_H
#define PM_KERNELS_TENSOR_STORE_H

#include "kernels/common/epilogue.h"
#include "kernels/tensor/main_loop.h"

/* An output exists unless its row and its column share a flag. An operator may add its own. */
enum : u32 {
    ABSENT_ROW = 1,
    ABSENT_COLUMN = 2,
    FIRST_OWN_FLAG = 4,
    UNUSED_FLAG = 1u << 30
};

struct __align__(TENSOR_PLACE_BYTES) place {
    i64 offset;
    u32 flags;
    float bias;
};

INLINE u32 row_flags(bool is_present) {
    return is_present ? ABSENT_COLUMN : ABSENT_COLUMN | ABSENT_ROW;
}

INLINE u32 column_flags(bool is_present) {
    return is_present ? ABSENT_ROW : ABSENT_COLUMN | ABSENT_ROW;
}

/* A warp's tile may be too small for the longest run. With TRADES_FOLDS two threads share it. */
constexpr int OWN_RUN_COLUMNS = TRADES_FOLDS ? RUN_COLUMNS / 2 : RUN_COLUMNS;
constexpr int STORED_COLUMNS =
    OWN_RUN_COLUMNS < 2 * COLUMN_FRAGMENTS ? OWN_RUN_COLUMNS : 2 * COLUMN_FRAGMENTS;
constexpr int STORED_ROWS = RUN_ROWS < a_tile::HANDS ? RUN_ROWS : a_tile::HANDS;

/* The tile's row and column that the fragments hold at an index. */
INLINE i32 row_at(u32 index) {
    if (a_tile::HANDS == 1)
        return (i32)index;
    return (i32)(index / WARP_M * WARP_M + index % 16 * a_tile::HANDS + index % WARP_M / 16);
}

INLINE i32 column_at(u32 index) {
    constexpr u32 SPAN = 4 * STORED_COLUMNS;
    if (STORED_COLUMNS <= 2)
        return (i32)index;
    return (i32)(index / SPAN * SPAN + index / 2 % 4 * STORED_COLUMNS + index % SPAN / 8 * 2 +
                 index % 2);
}

/* It follows the stages, and is in the order of the fragments. */
struct place_tables {
    place rows[TILE_M];
    place columns[FOLD][TILE_N];

    template <class Row, class Column> METHOD void fill(Row find_row, Column find_column) {
        NO_UNROLL
        for (i32 i = THREAD_INDEX; i < TILE_M; i += THREADS)
            rows[i] = find_row(row_at(i));
        NO_UNROLL
        for (i32 i = THREAD_INDEX; i < FOLD * TILE_N; i += THREADS)
            columns[i / TILE_N][i % TILE_N] = find_column(column_at(i % TILE_N), i / TILE_N);
    }
};

ASSERT_SHARED_BYTES(STAGES *STAGE_BYTES + sizeof(place_tables));

INLINE place_tables &find_tables(float4 *shared_memory) {
    return *(place_tables *)((char *)shared_memory + STAGES * STAGE_BYTES);
}

constexpr int ROW_THREADS = 4; /* that share a row of a fragment */

/* The indices of the thread's rows and columns. It has two of each in a fragment. */
INLINE i32 own_row(int number) {
    return warp_first_row() + (i32)(threadIdx.x % WARP / 4) + 8 * number;
}

INLINE i32 own_column(int number) {
    return warp_first_column() + (i32)(threadIdx.x % 4 * 2) + number / 2 * 8 + number % 2;
}

INLINE float &own_acc(accumulators &acc, int fold, int row, int column) {
    return acc.fragment(fold, row / 2, column / 2)[row % 2 * 2 + column % 2];
}

/* Multiplies the accumulators, and adds the rows' bias. For one fold. */
INLINE void scale_acc(accumulators &acc, const place_tables &tables, float factor) {
    UNROLL_ON_DEVICE
    for (int row = 0; row < 2 * ROW_FRAGMENTS; row++) {
        float bias = tables.rows[own_row(row)].bias;
        UNROLL_ON_DEVICE
        for (int column = 0; column < 2 * COLUMN_FRAGMENTS; column++)
            own_acc(acc, 0, row, column) = factor * own_acc(acc, 0, row, column) + bias;
    }
}

/* 0 if it is absent. */
INLINE float read_element_if(const result_t *address, bool is_present) {
    return is_present ? FROM_RESULT(*address) : 0.0f;
}

/* Adds a multiple of a tensor that may be the output. Between the stores, each of these loads would
 * wait for the one before. All at once they would spill, and the assembler moves them past any
 * fence. So each batch depends on the accumulators of the one before, by a flag that no row has.
 *
 * first(fold, column) is the address at the thread's first row, and step(row) the distance from one
 * of its rows to the next. */
template <class First, class Step>
INLINE void add_scaled(accumulators &acc, const place_tables &tables, float factor, First first,
                       Step step) {
    constexpr int BATCH_COLUMNS = 4;
    u32 sum_bits = 0, idle_flag = 0;
    UNROLL_ON_DEVICE
    for (int i = 0; i < FOLD * 2 * COLUMN_FRAGMENTS; i++) {
        int fold = i / (2 * COLUMN_FRAGMENTS), column = i % (2 * COLUMN_FRAGMENTS);
        if (i % BATCH_COLUMNS == 0)
            idle_flag = sum_bits & UNUSED_FLAG;
        const result_t *at = first(fold, own_column(column));
        u32 flags = tables.columns[fold][own_column(column)].flags | idle_flag;
        UNROLL_ON_DEVICE
        for (int row = 0; row < 2 * ROW_FRAGMENTS; row++) {
            at = row == 0 ? at : pinned(at + step(row - 1));
            float &sum = own_acc(acc, fold, row, column);
            sum += factor * read_element_if(at, !(tables.rows[own_row(row)].flags & flags));
            sum_bits |= BITS_OF_FLOAT(sum);
        }
    }
}

/* For a residual with the output's strides. */
INLINE void add_residual(accumulators &acc, const place_tables &tables, const result_t *residual) {
    auto offset = [&](int row) LAMBDA { return tables.rows[own_row(row)].offset; };
    add_scaled(
        acc, tables, 1,
        [&](int fold, i32 column)
            LAMBDA { return residual + offset(0) + tables.columns[fold][column].offset; },
        [&](int row) LAMBDA { return offset(row + 1) - offset(row); });
}

/* Calls change(accumulator, row, column) for each accumulator of this thread. */
template <class Change> INLINE void for_each_acc(accumulators &acc, Change change) {
    UNROLL_ON_DEVICE
    for (int i = 0; i < FOLD * 2 * COLUMN_FRAGMENTS; i++) {
        int fold = i / (2 * COLUMN_FRAGMENTS), column = i % (2 * COLUMN_FRAGMENTS);
        UNROLL_ON_DEVICE
        for (int row = 0; row < 2 * ROW_FRAGMENTS; row++)
            change(own_acc(acc, fold, row, column), own_row(row), own_column(column));
    }
}

/* Adds the columns' bias, and activates with slope(row, column). */
template <class Slope>
INLINE void finish_acc(accumulators &acc, const place_tables &tables, const epilogue_parameters *e,
                       bool has_bias, Slope slope) {
    if (has_bias)
        for_each_acc(acc, [&](float &value, i32, i32 column)
                              LAMBDA { value += tables.columns[0][column].bias; });
    if (activates(e))
        for_each_acc(acc, [&](float &value, i32 row, i32 column) LAMBDA {
            value = activate(value, slope(row_at(row), column_at(column)));
        });
}

INLINE u32 round_pair(float low, float high) {
    return IS_F16 ? floats_to_f16_pair(low, high) : floats_to_bf16_pair(low, high);
}

template <int COUNT> INLINE void round_run(u32 *words, const float *values) {
    UNROLL
    for (int i = 0; i < COUNT; i += 4 / sizeof(result_t))
        if constexpr (sizeof(result_t) == 2)
            words[i / 2] = round_pair(values[i], COUNT > 1 ? values[i + 1] : 0);
        else
            words[i] = BITS_OF_FLOAT(values[i]);
}

/* Of two threads that lie DISTANCE apart, the first ends with the low halves of both threads'
 * words, and the second with the high halves. */
template <int WORDS, int DISTANCE> INLINE void trade_halves(u32 *words) {
    bool is_odd = threadIdx.x & DISTANCE;
    UNROLL
    for (int i = 0; i < WORDS / 2; i++) {
        u32 &low = words[i], &high = words[i + WORDS / 2];
        u32 taken = __shfl_xor_sync(~0u, is_odd ? low : high, DISTANCE);
        low = is_odd ? taken : low;
        high = is_odd ? high : taken;
    }
}

/* With TRADES, two neighbouring threads each hold half a run of both folds, and each stores one
 * fold's whole run. A run of a whole sector is too long for one thread, so the threads of two
 * neighbouring runs each store a half of both. */
template <int COLUMNS, int FOLDS, int ROWS, bool TRADES>
INLINE void store_outputs(accumulators &acc, const place_tables &tables, result_t *output) {
    constexpr int COUNT = COLUMNS * FOLDS * ROWS, BYTES = COUNT * sizeof(result_t);
    constexpr int ROW_RUNS = 2 * ROW_FRAGMENTS / ROWS, COLUMN_RUNS = 2 * COLUMN_FRAGMENTS / COLUMNS;
    /* Neighbouring rows are in the same half of neighbouring fragments. */
    auto first_row = [](int run) LAMBDA { return run / 2 * 2 * ROWS + run % 2; };
    constexpr int PARTS = BYTES > TENSOR_VECTOR_BYTES ? 2 : 1, PART_WORDS = BYTES / PARTS / 4;
    i32 half = (i32)(threadIdx.x / ROW_THREADS % PARTS);
    result_t *rows[ROW_RUNS * PARTS];
    u32 flags[ROW_RUNS * PARTS];
    UNROLL_ON_DEVICE
    for (int i = 0; i < ROW_RUNS * PARTS; i++) {
        const place &row = tables.rows[own_row(first_row(i / PARTS)) - half + i % PARTS];
        rows[i] = pinned(output + row.offset + half * COUNT / 2);
        flags[i] = row.flags;
    }
    UNROLL_ON_DEVICE
    for (int n = 0; n < FOLD / FOLDS * COLUMN_RUNS; n++) {
        int fold = n / COLUMN_RUNS * FOLDS, column = n % COLUMN_RUNS * COLUMNS;
        i32 is_odd = TRADES ? (i32)(threadIdx.x % 2) : 0;
        const place first = tables.columns[fold + is_odd][own_column(column) - 2 * is_odd];
        UNROLL_ON_DEVICE
        for (int run = 0; run < ROW_RUNS; run++) {
            float values[COUNT];
            UNROLL
            for (int i = 0; i < COUNT; i++)
                values[i] =
                    own_acc(acc, fold + i / COLUMNS % FOLDS,
                            first_row(run) + i / (COLUMNS * FOLDS) * 2, column + i % COLUMNS);
            u32 words[(BYTES + 3) / 4];
            round_run<COUNT>(words, values);
            if constexpr (TRADES)
                trade_halves<BYTES / 4, 1>(words);
            if constexpr (PARTS == 2)
                trade_halves<BYTES / 4, ROW_THREADS>(words);
            UNROLL
            for (int i = run * PARTS; i < (run + 1) * PARTS; i++) {
                if (flags[i] & first.flags)
                    continue;
                if constexpr (BYTES == 2)
                    *(unsigned short *)(rows[i] + first.offset) = (unsigned short)words[0];
                else
                    store_words<PART_WORDS>(rows[i] + first.offset, words + i % PARTS * PART_WORDS);
            }
        }
    }
}

/* Rounds and writes. The planner knows the strides, but only a run of the plan knows whether the
 * output is aligned. */
INLINE void store_acc(accumulators &acc, const place_tables &tables, result_t *output,
                      bool has_runs) {
    constexpr int FOLDS = TRADES_FOLDS ? 2 : RUN_FOLDS,
                  COUNT = STORED_COLUMNS * FOLDS * STORED_ROWS;
    if (COUNT > 1 && has_runs &&
        is_aligned_to(output, min(COUNT * (int)sizeof(result_t), TENSOR_VECTOR_BYTES)))
        store_outputs<STORED_COLUMNS, FOLDS, STORED_ROWS, TRADES_FOLDS>(acc, tables, output);
    else
        store_outputs<1, 1, 1, false>(acc, tables, output);
}

#endif
