/* Transposed convolution as an implicit GEMM: a block multiplies TILE_M positions by
 * TILE_N columns, for FOLD neighbouring outputs of each position.
 *
 * While the threads multiply one stage of shared memory, the next step is on its way to their
 * registers. With two stages, one barrier a step is enough. */
#pragma constants STORAGE STORES_ACC ACTIVATION HAS_RESIDUAL WIDE_INDICES
#pragma constants THREADS MIN_BLOCKS SHARED_BYTES
#pragma constants THREAD_M THREAD_N TILE_K STEPS_PER_ACC    /* microkernel.h */
#pragma constants FOLD TAPS LEAD CONTIGUOUS_ROWS            /* conv_transpose_walk.h */
#pragma constants QUAD_ROWS QUAD_COLUMNS                    /* conv_transpose_store.h */
#pragma constants TILE_M TILE_N PACKED_WEIGHTS CHANNEL_TAIL /* conv_transpose_stage.h */
#pragma constants ROW_THREADS

#define IS_DIRECT 0
#define STORES_BY_LANES 0

#include "kernels/simt/conv_transpose_stage.h"
#include "kernels/simt/conv_transpose_store.h"
#include "kernels/simt/tile_layout.h"

/* Where the tile's outputs go, found once for the block. It lies after the stages. Offsets are in
 * halves, since 64-bit reads of them would meet in the banks. */
typedef struct place_table {
    u32 offset_low[TILE_M + TILE_N];
    i32 offset_high[TILE_M + TILE_N];
    i32 row_outputs[TILE_M];
    real biases[TILE_N];
} place_table;

ASSERT_SHARED_BYTES(2 * STAGE_REALS * sizeof(real) + sizeof(place_table));

typedef struct column_place {
    index_t output_offset;
    index_t weight_offset;
    i32 channel;
} column_place;

INLINE position find_row(const simt_conv_transpose_parameters *p, const block_share *share,
                         int row) {
    return find_position(p, share->tile * TILE_M + row_position(row));
}

INLINE column_place find_column(const simt_conv_transpose_parameters *p, i32 column) {
    column_place place;
    place.output_offset = place.weight_offset = place.channel = 0;
    UNROLL
    for (int i = 0; i < SIMT_DIGITS; i++) {
        i32 digit = take_digit(&column, p->digits[i].radix);
        place.output_offset += digit * (index_t)p->digits[i].output_stride;
        place.weight_offset += digit * (index_t)p->digits[i].weight_stride;
        place.channel += digit * p->digits[i].channel_step;
    }
    return place;
}

INLINE void write_offset(SHARED place_table *table, int index, i64 offset) {
    table->offset_low[index] = (u32)offset;
    table->offset_high[index] = (i32)(offset >> 32);
}

INLINE i64 read_offset(SHARED const place_table *table, int index) {
    return (i64)((u64)table->offset_high[index] << 32 | table->offset_low[index]);
}

INLINE void write_places(SHARED place_table *table, const simt_conv_transpose_parameters *p,
                         const block_share *share, const epilogue_operands *outputs) {
    if (THREAD < TILE_M) {
        position place = find_row(p, share, THREAD % TILE_M);
        index_t room;
        write_offset(table, THREAD, find_output(p, share, &place, &room));
        table->row_outputs[THREAD] = outputs_in_room(room);
    }
    if (THREAD < TILE_N) {
        i32 column = share->first_column + THREAD;
        column_place found = find_column(p, column);
        write_offset(table, TILE_M + THREAD, column < p->columns ? found.output_offset : NO_COLUMN);
        table->biases[THREAD] = load_bias(p, outputs, share->group, found.channel);
    }
}

INLINE void read_places(output_places *places, SHARED const place_table *table) {
    UNROLL
    for (int i = 0; i < THREAD_M; i++) {
        places->row_offsets[i] = read_offset(table, tile_row(i));
        places->row_outputs[i] = table->row_outputs[tile_row(i)];
    }
    UNROLL
    for (int i = 0; i < THREAD_N; i++) {
        places->column_offsets[i] = (index_t)read_offset(table, TILE_M + tile_column(i));
        places->biases[i] = table->biases[tile_column(i)];
    }
}

/* A tile within one sample spans a few planes, and one within a plane spans a few rows. */
INLINE void skip_padded_taps(tap_range *ranges, const simt_conv_transpose_parameters *p,
                             index_t tile) {
    position low = find_position(p, tile * TILE_M);
    position high = find_position(p, tile * TILE_M + TILE_M - 1);
    if (low.sample != high.sample)
        return;
    skip_padding(&ranges[AXIS_D], &p->axes[AXIS_D], low.at[AXIS_D], high.at[AXIS_D]);
    if (low.at[AXIS_D] == high.at[AXIS_D])
        skip_padding(&ranges[AXIS_H], &p->axes[AXIS_H], low.at[AXIS_H], high.at[AXIS_H]);
}

INLINE void multiply_stage(accumulators *block, SHARED const real4 *stage) {
    SHARED const real4 *inputs = stage + first_row_quad();
    SHARED const real4 *weights = stage + INPUT_REALS / 4 + first_column_quad();
    UNROLL
    for (int i = 0; i < TILE_K * SHIFTS; i++) {
        real rows[THREAD_M], columns[THREAD_N];
        read_fragment(rows, THREAD_M, inputs + i * (INPUT_PITCH / 4), LANES_DOWN);
        UNROLL
        for (int fold = 0; fold < FOLD; fold++) {
            int tap = WINDOW_TAP(i % SHIFTS, fold);
            if (!IS_TAP(tap))
                continue;
            read_fragment(columns, THREAD_N, weights + (i / SHIFTS * TAPS + tap) * (TILE_N / 4),
                          LANES_ACROSS);
            block_multiply(block, fold, rows, columns);
        }
    }
    block_end_step(block);
}

/* With the positions of the thread's first and last row. The walk gives the offsets of the first.
 */
INLINE void find_origin(fetch_origin *origin, const simt_conv_transpose_parameters *p,
                        const block_share *share, const position *place, const position *last_place,
                        const tap_range *ranges, GLOBAL const element *input,
                        GLOBAL const element *weight) {
    index_t to_last = 0, to_channel = FETCHED_CHANNEL * INPUT_CHANNEL_STRIDE(p);
    UNROLL
    for (int a = 0; a < AXES; a++)
        to_last += (last_place->at[a] - place->at[a]) * (index_t)p->axes[a].input_stride;
    origin->inputs[FETCHED_ROWS - 1] =
        input + (share_input(p, share, last_place->sample) + to_channel + to_last);
    origin->inputs[0] = input + (share_input(p, share, place->sample) + to_channel);
    i32 column = share->first_column + WEIGHT_COLUMN;
    column = column < p->columns ? column : 0;
    index_t column_offset = PACKED_WEIGHTS ? column : find_column(p, column).weight_offset;
    origin->weight =
        weight + (share_weight(p, share, ranges) + column_offset +
                  WEIGHT_LINE * WEIGHT_CHANNEL_STRIDE(p) + WEIGHT_TEAM * WEIGHT_TAP_STRIDE(p));
}

/* The first step of a tap, with the walks of the thread's first and last row. It has no channels if
 * the walk is over. */
INLINE fetch_cursor start_tap(const simt_conv_transpose_parameters *p, const block_share *share,
                              const tap_walk *walk, const tap_walk *last_walk, bool has_tap) {
    fetch_cursor cursor;
    cursor.input = walk_input(walk, p, SHIFTS, &cursor.present);
    cursor.present = in_turns(cursor.present);
    if (FETCHED_ROWS > 1) {
        u32 present;
        walk_input(last_walk, p, 1, &present);
        cursor.present |= present << 1;
    }
    cursor.weight = walk_weight(walk, p);
    cursor.channels_left = has_tap ? share->channels : 0;
    return cursor;
}

KERNEL(THREADS, MIN_BLOCKS)
simt_conv_transpose_tiled(OPERAND(input), OPERAND(weight), EPILOGUE_OPERANDS, i64 first_block,
                          const simt_conv_transpose_parameters parameters SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const simt_conv_transpose_parameters *p = &parameters;
    block_share share = find_share(p, (index_t)first_block + BLOCK_INDEX, TILE_N);
    position place = find_row(p, &share, FETCHED_ROW);
    position last_place = find_row(p, &share, FETCHED_ROW + (FETCHED_ROWS - 1) * ROW_STEP);
    GLOBAL const element *input = OPERAND_AS(const element, input);
    bool has_quads = p->input_has_quads && IS_QUAD_ALIGNED(element, input);
    tap_range ranges[AXES];
    find_ranges(ranges, p, &share);
    skip_padded_taps(ranges, p, share.tile);
    fetch_origin origin;
    find_origin(&origin, p, &share, &place, &last_place, ranges, input,
                OPERAND_AS(const element, weight));
    tap_walk walk, last_walk;
    walk_start(&walk, p, ranges, &place);
    walk_start(&last_walk, p, ranges, &last_place);
    bool has_tap = walk_has_taps(&walk);
    fetch_cursor cursor = start_tap(p, &share, &walk, &last_walk, has_tap);
    fetched_step step;
    if (has_tap)
        fetch_step(&step, p, &origin, &cursor, has_quads);
    SHARED real4 *stages = (SHARED real4 *)shared_memory;
    SHARED place_table *table = (SHARED place_table *)(stages + 2 * STAGE_REALS / 4);
    epilogue_operands outputs = FIND_EPILOGUE_OPERANDS(&p->epilogue);
    write_places(table, p, &share, &outputs);

    accumulators block;
    block_clear(&block);
    int stage = 0;
    NO_UNROLL
    while (has_tap) {
        has_tap = walk_advance(&walk);
        walk_advance(&last_walk);
        fetch_cursor next_tap = start_tap(p, &share, &walk, &last_walk, has_tap);
        i32 channel = 0;
        NO_UNROLL
        do {
            write_stage((SHARED real *)(stages + stage), &step, has_quads);
            advance_cursor(&cursor, p, &next_tap);
            if (cursor.channels_left > 0)
                fetch_step(&step, p, &origin, &cursor, has_quads);
            BARRIER();
            multiply_stage(&block, stages + stage);
            stage ^= STAGE_REALS / 4;
            channel += TILE_K;
        } while (channel < share.channels);
    }

    BARRIER();
    output_places places;
    read_places(&places, table);
    UNROLL
    for (int i = 0; i < THREAD_N; i++)
        places.slopes[i] = load_slope(p, &outputs, share.group,
                                      find_column(p, share.first_column + tile_column(i)).channel);
    finish_block(p, &block, &places, &outputs);
    store_block(p, &block, &places, outputs.output);
    LAST_BARRIER();
}
