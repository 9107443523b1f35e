/* Transposed convolution with few output channels to a group, down to depthwise.
 *
 * A thread owns a run of THREAD_M positions along the width, for THREAD_N output channels. It holds
 * the run's inputs in registers and slides the taps over them, TILE_K input channels a step. With
 * STAGED_CHANNELS above 0, the block keeps the weights of that many in shared memory.
 *
 * With very few channels an input would be loaded for a handful of multiply-adds. So the thread
 * then owns OUTER_PHASES phases: both of the height, or those of the height and the depth.
 *
 * Channels-last, each thread's load would touch a line of its own. So a TEAM of two neighbours may
 * share a run and take its steps in turn. Each then stores one phase of the height. */
#pragma constants STORAGE STORES_ACC ACTIVATION HAS_RESIDUAL WIDE_INDICES
#pragma constants THREADS MIN_BLOCKS SHARED_BYTES
#pragma constants THREAD_M THREAD_N TILE_K STEPS_PER_ACC /* microkernel.h */
#pragma constants FOLD TAPS LEAD CONTIGUOUS_ROWS         /* conv_transpose_walk.h */
#pragma constants QUAD_ROWS QUAD_COLUMNS                 /* conv_transpose_store.h */
#pragma constants STAGED_CHANNELS ALIGNED_INPUT OUTER_PHASES TEAM STORES_BY_LANES

#define IS_DIRECT 1

#include "kernels/simt/conv_transpose_rows.h"

#define RUN_INPUTS (THREAD_M + SHIFTS - 1)
#define STEP_REALS (TILE_K * TAPS * THREAD_N)

/* A tap's first inputs are on their way while its weights are staged. AMD's and Intel's compilers
 * would spill for that. */
#ifdef __OPENCL_VERSION__
#define FETCHES_EARLY 0
#else
#define FETCHES_EARLY 1
#endif

#define STEP_QUADS (STEP_REALS / 4)
#define TEAM_K (TEAM * TILE_K)
#define MEMBER (THREAD_INDEX & (TEAM - 1))

#define PHASE_QUADS (STAGED_CHANNELS * TAPS * THREAD_N / 4)

/* An outer phase's number holds the height's phase, and then the depth's. */
#define PHASE_ALONG(axis, phase) ((phase) >> (AXIS_H - (axis)) & 1)
#define FIRST_FOLDED_AXIS (AXIS_W - OUTER_PHASES / 2)

#define STAGE_BYTES (OUTER_PHASES * PHASE_QUADS * sizeof(real4))
#define TABLE_BYTES (STORES_BY_LANES * sizeof(run_table))
ASSERT_SHARED_BYTES(STAGE_BYTES > TABLE_BYTES ? STAGE_BYTES : TABLE_BYTES);

typedef struct run_cursor {
    GLOBAL const element *input;
    u32 present; /* a bit for each input of the run */
    bool has_quads;
} run_cursor;

/* In a row, the quads from ALIGNED_INPUT on are the ones that can be aligned. */
#define END_OF_QUADS (RUN_INPUTS - (RUN_INPUTS - ALIGNED_INPUT) % 4)

INLINE void fetch_channel(real *inputs, const simt_conv_transpose_parameters *p,
                          GLOBAL const element *at, u32 present, bool has_quad) {
    UNROLL
    for (int i = 0; i < RUN_INPUTS; i++) {
        if (!has_quad || i < ALIGNED_INPUT || i >= END_OF_QUADS)
            inputs[i] = load_element(at + i * WIDTH_STRIDE(p), present >> i & 1);
        else if (i % 4 == ALIGNED_INPUT)
            load_quad(inputs + i, 1, at + i, present >> i & 1);
    }
}

INLINE void fetch_channels(real *inputs, const simt_conv_transpose_parameters *p,
                           const run_cursor *cursor, i32 channels_left, bool has_quad) {
    UNROLL
    for (int c = 0; c < TILE_K; c++)
        fetch_channel(inputs + c * RUN_INPUTS, p, cursor->input + c * INPUT_CHANNEL_STRIDE(p),
                      c < channels_left ? cursor->present : 0, has_quad);
}

/* Fills inputs[TILE_K][RUN_INPUTS], and moves on to the thread's next step. */
INLINE void fetch_inputs(real *inputs, const simt_conv_transpose_parameters *p, run_cursor *cursor,
                         i32 channels_left) {
    if (CONTIGUOUS_ROWS && ALIGNED_INPUT + 4 <= RUN_INPUTS && cursor->has_quads) {
        fetch_channels(inputs, p, cursor, channels_left, true);
    } else if (!CONTIGUOUS_ROWS && TILE_K == 4 && cursor->has_quads) {
        u32 present = TEAM == 1 || channels_left > 0 ? cursor->present : 0;
        UNROLL
        for (int i = 0; i < RUN_INPUTS; i++)
            load_quad(inputs + i, RUN_INPUTS, cursor->input + i * WIDTH_STRIDE(p),
                      present >> i & 1);
    } else {
        fetch_channels(inputs, p, cursor, channels_left, false);
    }
    cursor->input += TEAM_K * INPUT_CHANNEL_STRIDE(p);
}

/* Element `index` of weights[channels][TAPS][THREAD_N]. */
INLINE real load_weight(const simt_conv_transpose_parameters *p, GLOBAL const element *weight,
                        int index, i32 channels, i32 columns) {
    i32 channel = index;
    i32 column = take_digit(&channel, small_divisor(THREAD_N));
    i32 tap = take_digit(&channel, small_divisor(TAPS));
    return load_element(weight + (channel * WEIGHT_CHANNEL_STRIDE(p) +
                                  tap * (index_t)p->weight_tap_stride +
                                  column * (index_t)p->digits[0].weight_stride),
                        channel < channels && column < columns);
}

INLINE void multiply_step(accumulators *block, const real *inputs, const real *weights) {
    UNROLL
    for (int i = 0; i < TILE_K * SHIFTS * FOLD; i++) {
        int channel = i / (SHIFTS * FOLD), shift = i / FOLD % SHIFTS, fold = i % FOLD;
        int tap = WINDOW_TAP(shift, fold);
        if (IS_TAP(tap))
            block_multiply(block, fold, inputs + channel * RUN_INPUTS + shift,
                           weights + (channel * TAPS + tap) * THREAD_N);
    }
    block_end_step(block);
}

/* A bit for each outer phase that has a tap at this step of the walk. */
INLINE u32 find_phases(const simt_conv_transpose_parameters *p, const tap_walk *walk) {
    u32 phases = 0;
    UNROLL
    for (int phase = 0; phase < OUTER_PHASES; phase++) {
        bool has_tap = true;
        UNROLL
        for (int a = FIRST_FOLDED_AXIS; a < AXIS_W; a++) {
            i32 tap = p->outer_folds[a].first_tap + PHASE_ALONG(a, phase) + 2 * walk->index[a];
            has_tap = has_tap && (u32)tap < (u32)p->outer_folds[a].taps;
        }
        phases |= (u32)has_tap << phase;
    }
    return phases;
}

/* Which of the weights is staged at `place`. The quads of a team's steps alternate, so that they
 * lie in different banks. */
INLINE int find_staged(u32 place) {
    u32 member = place / 4 % TEAM, quad = place / 4 / TEAM;
    return (int)(TEAM == 1 ? place
                           : (quad / STEP_QUADS * TEAM + member) * STEP_REALS +
                                 quad % STEP_QUADS * 4 + place % 4);
}

/* All phases' loads are in flight together. */
INLINE void stage_weights(SHARED real *stage, const simt_conv_transpose_parameters *p,
                          GLOBAL const element *weight, u32 phases, int index, i32 channels,
                          i32 columns) {
    real values[OUTER_PHASES];
    UNROLL
    for (int phase = 0; phase < OUTER_PHASES; phase++) {
        index_t offset = 0;
        UNROLL
        for (int a = FIRST_FOLDED_AXIS; a < AXIS_W; a++)
            offset += PHASE_ALONG(a, phase) * (index_t)(p->axes[a].weight_stride >> 1);
        values[phase] = load_weight(p, weight + offset, find_staged(index),
                                    phases >> phase & 1 ? channels : 0, columns);
    }
    UNROLL
    for (int phase = 0; phase < OUTER_PHASES; phase++)
        stage[4 * phase * PHASE_QUADS + index] = values[phase];
}

/* Adds one step of the walk to the blocks of `phases`, for `channels` input channels. A run that
 * meets only padding still helps to stage the weights. */
INLINE void add_tap(accumulators *blocks, const simt_conv_transpose_parameters *p, u32 phases,
                    run_cursor *cursor, GLOBAL const element *weight, i32 channels, i32 columns,
                    SHARED real4 *stage) {
    real inputs[TILE_K * RUN_INPUTS], weights[STEP_REALS];
#if STAGED_CHANNELS
    for (; channels > 0; channels -= STAGED_CHANNELS) {
        int steps = (least(channels, STAGED_CHANNELS) + TEAM_K - 1) / TEAM_K;
        i32 own_channels = channels - MEMBER * TILE_K;
        if (FETCHES_EARLY)
            fetch_inputs(inputs, p, cursor, own_channels);
        BARRIER();
        for (int i = THREAD_INDEX; i < steps * TEAM * STEP_REALS; i += THREADS)
            stage_weights((SHARED real *)stage, p, weight, phases, i, channels, columns);
        weight += STAGED_CHANNELS * WEIGHT_CHANNEL_STRIDE(p);
        BARRIER();
        NO_UNROLL
        for (int step = 0; step < steps && cursor->present; step++) {
            if (!FETCHES_EARLY)
                fetch_inputs(inputs, p, cursor, own_channels);
            UNROLL
            for (int phase = 0; phase < OUTER_PHASES; phase++) {
                if (!(phases >> phase & 1))
                    continue;
                read_fragment(weights, STEP_REALS,
                              stage + phase * PHASE_QUADS + step * TEAM * STEP_QUADS + MEMBER,
                              TEAM);
                multiply_step(blocks + phase, inputs, weights);
            }
            own_channels -= TEAM_K;
            if (FETCHES_EARLY && step + 1 < steps)
                fetch_inputs(inputs, p, cursor, own_channels);
        }
    }
#else
    NO_UNROLL
    for (; channels > 0; channels--, weight += WEIGHT_CHANNEL_STRIDE(p)) {
        fetch_inputs(inputs, p, cursor, 1);
        UNROLL
        for (int i = 0; i < STEP_REALS; i++)
            weights[i] = load_weight(p, weight, i, 1, columns);
        multiply_step(blocks, inputs, weights);
    }
#endif
}

#if TEAM > 1
/* Of two blocks, leaves in the first the team's sums of number MEMBER. */
INLINE void join_team(accumulators *blocks) {
    UNROLL
    for (int i = 0; i < THREAD_ACC; i++) {
        real first = blocks[0].acc[i], second = blocks[1].acc[i];
        blocks[0].acc[i] = (MEMBER ? second : first) + FROM_NEIGHBOUR(MEMBER ? first : second);
    }
}
#endif

INLINE void place_rows(output_places *places, const simt_conv_transpose_parameters *p,
                       const block_share *share, const position *place, int phase) {
    index_t room;
    i64 offset = find_output(p, share, place, &room);
    UNROLL
    for (int a = FIRST_FOLDED_AXIS; a < AXIS_W; a++) {
        i32 ahead = PHASE_ALONG(a, phase) - p->outer_folds[a].crop;
        offset += ahead * (p->axes[a].output_stride >> 1);
        u32 outputs = (u32)(p->axes[a].output - p->outer_folds[a].crop);
        room = 2 * (u32)place->at[a] + (u32)ahead < outputs ? room : 0;
    }
    UNROLL
    for (int i = 0; i < THREAD_M; i++) {
        index_t ahead = i * (index_t)p->axes[AXIS_W].stride;
        places->row_offsets[i] = offset + ahead * (index_t)p->axes[AXIS_W].output_stride;
        places->row_outputs[i] = outputs_in_room(room - ahead * FOLD);
    }
}

INLINE void place_columns(output_places *places, const simt_conv_transpose_parameters *p,
                          const block_share *share, const epilogue_operands *outputs) {
    UNROLL
    for (int i = 0; i < THREAD_N; i++) {
        i32 column = share->first_column + i;
        places->column_offsets[i] =
            column < p->columns ? column * (index_t)p->digits[0].output_stride : NO_COLUMN;
        places->biases[i] = load_bias(p, outputs, share->group, column);
        places->slopes[i] = load_slope(p, outputs, share->group, column);
    }
}

KERNEL(THREADS, MIN_BLOCKS)
simt_conv_transpose_direct(OPERAND(input), OPERAND(weight), EPILOGUE_OPERANDS, i64 first_block,
                           const simt_conv_transpose_parameters parameters SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const simt_conv_transpose_parameters *p = &parameters;
    block_share share = find_share(p, (index_t)first_block + BLOCK_INDEX, THREAD_N);
    index_t run = share.tile * (THREADS / TEAM) + (i32)((u32)THREAD_INDEX / TEAM);
    if (!STAGED_CHANNELS)
        share.group += take_wide_digit(&run, p->thread_groups);
    position place = find_position(p, run);
    if (!STAGED_CHANNELS && !STORES_BY_LANES && place.sample >= (index_t)p->batch)
        return;
    place.at[AXIS_W] *= THREAD_M;

    GLOBAL const element *input = OPERAND_AS(const element, input);
    run_cursor cursor;
    cursor.has_quads = p->input_has_quads && IS_QUAD_ALIGNED(element, input);
    input += share_input(p, &share, place.sample) + MEMBER * TILE_K * INPUT_CHANNEL_STRIDE(p);
    tap_range ranges[AXES];
    find_ranges(ranges, p, &share);
    GLOBAL const element *weight = OPERAND_AS(const element, weight) +
                                   share_weight(p, &share, ranges) +
                                   share.first_column * (index_t)p->digits[0].weight_stride;
    accumulators blocks[OUTER_PHASES];
    UNROLL
    for (int phase = 0; phase < OUTER_PHASES; phase++)
        block_clear(blocks + phase);
    tap_walk walk;
    walk_start(&walk, p, ranges, &place);
    NO_UNROLL
    for (bool has_tap = walk_has_taps(&walk); has_tap; has_tap = walk_advance(&walk)) {
        cursor.input = input + walk_input(&walk, p, RUN_INPUTS, &cursor.present);
        add_tap(blocks, p, find_phases(p, &walk), &cursor, weight + walk_weight(&walk, p),
                share.channels, p->columns - share.first_column, (SHARED real4 *)shared_memory);
    }

    output_places places;
    epilogue_operands outputs = FIND_EPILOGUE_OPERANDS(&p->epilogue);
    place_columns(&places, p, &share, &outputs);
    UNROLL
    for (int phase = 0; phase < OUTER_PHASES; phase += TEAM) {
#if TEAM > 1
        join_team(blocks + phase);
#endif
        place_rows(&places, p, &share, &place, phase + MEMBER);
        finish_block(p, blocks + phase, &places, &outputs);
        if (STORES_BY_LANES && p->output_has_rows && !stores_quads(p, outputs.output))
            store_by_lanes((SHARED run_table *)shared_memory, blocks + phase, &places,
                           outputs.output);
        else
            store_block(p, blocks + phase, &places, outputs.output);
    }
    if (STAGED_CHANNELS)
        LAST_BARRIER();
}
