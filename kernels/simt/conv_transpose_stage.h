/* Brings one step of the tiled kernel, TILE_K input channels at one window of taps, from global
 * memory into registers and from there into a stage of shared memory. A stage is
 *
 *     inputs[TILE_K][SHIFTS][INPUT_PITCH], weights[TILE_K][TAPS][TILE_N]
 *
 * Padding is zeros, and so are the channels past the last, which only a kernel with CHANNEL_TAIL
 * meets. Columns past the last repeat the first, and their accumulators are dropped. */
#ifndef PM_KERNELS_SIMT_CONV_TRANSPOSE_STAGE_H
#define PM_KERNELS_SIMT_CONV_TRANSPOSE_STAGE_H

#include "kernels/common/quads.h"
#include "kernels/simt/conv_transpose_walk.h"
#include "kernels/simt/tile_layout.h"

/* A thread fetches a few channels of a row. Channels-last, every row has lines of its own, and a
 * load costs by the lines that it touches. There are two ways to touch fewer:
 *
 * - With one shift, ROW_THREADS neighbouring threads take neighbouring quads of channels, and so
 *   each may have to fetch for a second row. The pitch keeps those threads in different banks.
 * - With several, the threads take the shifts in different orders, so that in each load those of
 *   neighbouring positions ask for the same input. */
#define INPUT_PITCH (TILE_M + (ROW_THREADS > 1 ? 4 : 0))
#define ROW_STEP (THREADS / ROW_THREADS < TILE_M ? THREADS / ROW_THREADS : TILE_M)
#define FETCHED_ROWS (TILE_M / ROW_STEP)
#define FETCHED_ROW (THREAD / ROW_THREADS % ROW_STEP)

#define INPUT_CHANNELS (TILE_K * ROW_STEP / THREADS)
#define FETCHES_QUADS (!CONTIGUOUS_ROWS && INPUT_CHANNELS % 4 == 0)
#define FETCHED_CHANNEL                                                                            \
    (THREAD % ROW_THREADS * 4 + THREAD / (ROW_THREADS * ROW_STEP) * ROW_THREADS * INPUT_CHANNELS)
/* From there to the thread's channel number `i`. */
#define CHANNEL_AT(i) ((i) / 4 * 4 * ROW_THREADS + (i) % 4)

/* The thread's inputs of one channel: its rows' or its shifts'. */
#define TURNS (FETCHED_ROWS * SHIFTS)

#define INPUT_REALS (TILE_K * SHIFTS * INPUT_PITCH)
#define STAGE_REALS (INPUT_REALS + TILE_K * TAPS * TILE_N)

/* It fetches one quad of columns from packed weights, and one column from others, at every
 * WEIGHT_LINES-th channel. The fetchers of a channel share out its taps if they are too many. */
#define WEIGHT_WIDTH (PACKED_WEIGHTS ? 4 : 1)
#define WEIGHT_THREADS (TILE_N / WEIGHT_WIDTH)
#define WEIGHT_LINES (THREADS / WEIGHT_THREADS < TILE_K ? THREADS / WEIGHT_THREADS : TILE_K)
#define WEIGHT_TEAMS (THREADS / WEIGHT_THREADS / WEIGHT_LINES)
#define WEIGHT_CHANNELS (TILE_K / WEIGHT_LINES)
#define WEIGHT_TAPS ((TAPS + WEIGHT_TEAMS - 1) / WEIGHT_TEAMS)
#define WEIGHT_COLUMN (THREAD % WEIGHT_THREADS * WEIGHT_WIDTH)
#define WEIGHT_LINE (THREAD / WEIGHT_THREADS % WEIGHT_LINES)
#define WEIGHT_TEAM (WEIGHT_TEAMS > 1 ? THREAD / WEIGHT_THREADS / WEIGHT_LINES : 0)
#define WEIGHT_TAP_STRIDE(p) (PACKED_WEIGHTS ? (index_t)(p)->weight_tap_stride : 1)

/* Where a thread finds its part of the first channels, before any tap moves it. */
typedef struct fetch_origin {
    GLOBAL const element *inputs[FETCHED_ROWS];
    GLOBAL const element *weight;
} fetch_origin;

/* From there to its part of a step. Offsets take half the registers of addresses. */
typedef struct fetch_cursor {
    index_t input;
    index_t weight;
    u32 present; /* a bit for each turn */
    i32 channels_left;
} fetch_cursor;

typedef struct fetched_step {
    fetched inputs[INPUT_CHANNELS * TURNS];
    fetched weights[WEIGHT_CHANNELS * WEIGHT_TAPS * WEIGHT_WIDTH];
} fetched_step;

INLINE bool has_channel(const fetch_cursor *cursor, int channel) {
    return !CHANNEL_TAIL || channel < cursor->channels_left;
}

/* Deals each 32 positions to the rows so that a warp's stores join into whole lines. */
INLINE int row_position(int row) {
    int lane = row / 4 % LANES_DOWN, i = row % 4;
    return row / 32 * 32 + (i / QUAD_ROWS * LANES_DOWN + lane) * QUAD_ROWS + i % QUAD_ROWS;
}

INLINE int turn_shift(int turn) {
    if (CONTIGUOUS_ROWS)
        return turn;
    return (int)((u32)(turn + (SHIFTS - 1) * row_position(FETCHED_ROW)) % SHIFTS);
}

/* From a bit for each shift, gives one for each turn. */
INLINE u32 in_turns(u32 shifts) {
    return CONTIGUOUS_ROWS || SHIFTS == 1 ? shifts : (shifts | shifts << SHIFTS) >> turn_shift(0);
}

INLINE GLOBAL const element *find_turn(const simt_conv_transpose_parameters *p,
                                       const fetch_origin *origin, index_t offset, int turn) {
    return origin->inputs[turn / SHIFTS] + offset + turn_shift(turn % SHIFTS) * WIDTH_STRIDE(p);
}

INLINE bool is_present(const fetch_cursor *cursor, int turn, int channel) {
    return cursor->present >> turn & 1 &&
           has_channel(cursor, FETCHED_CHANNEL + CHANNEL_AT(channel));
}

INLINE void fetch_input_quads(fetched_step *step, const simt_conv_transpose_parameters *p,
                              const fetch_origin *origin, const fetch_cursor *cursor) {
    UNROLL
    for (int i = 0; i < INPUT_CHANNELS / 4 * TURNS; i++) {
        int channel = i / TURNS * 4, turn = i % TURNS;
        fetch_quad(step->inputs + channel * TURNS + turn, TURNS,
                   find_turn(p, origin, cursor->input, turn) + CHANNEL_AT(channel),
                   is_present(cursor, turn, channel));
    }
}

INLINE void fetch_inputs(fetched_step *step, const simt_conv_transpose_parameters *p,
                         const fetch_origin *origin, const fetch_cursor *cursor) {
    UNROLL
    for (int channel = 0; channel < INPUT_CHANNELS; channel++) {
        UNROLL
        for (int turn = 0; turn < TURNS; turn++)
            step->inputs[channel * TURNS + turn] =
                fetch_element(find_turn(p, origin, cursor->input, turn) +
                                  CHANNEL_AT(channel) * (i64)INPUT_CHANNEL_STRIDE(p),
                              is_present(cursor, turn, channel));
    }
}

INLINE bool is_fetched_tap(int tap) {
    return tap + WEIGHT_TEAMS <= TAPS || tap + WEIGHT_TEAM < TAPS;
}

INLINE void fetch_weights(fetched_step *step, const simt_conv_transpose_parameters *p,
                          const fetch_origin *origin, const fetch_cursor *cursor) {
    UNROLL
    for (int i = 0; i < WEIGHT_CHANNELS * WEIGHT_TAPS; i++) {
        int channel = i / WEIGHT_TAPS * WEIGHT_LINES, tap = i % WEIGHT_TAPS * WEIGHT_TEAMS;
        GLOBAL const element *at = origin->weight + cursor->weight +
                                   channel * WEIGHT_CHANNEL_STRIDE(p) + tap * WEIGHT_TAP_STRIDE(p);
        bool is_there = is_fetched_tap(tap) && has_channel(cursor, WEIGHT_LINE + channel);
        fetch_run(step->weights + i * WEIGHT_WIDTH, at, is_there, WEIGHT_WIDTH, true);
    }
}

INLINE void fetch_step(fetched_step *step, const simt_conv_transpose_parameters *p,
                       const fetch_origin *origin, const fetch_cursor *cursor, bool has_quads) {
    if (FETCHES_QUADS && has_quads)
        fetch_input_quads(step, p, origin, cursor);
    else
        fetch_inputs(step, p, origin, cursor);
    fetch_weights(step, p, origin, cursor);
}

/* Moves on to the next channels, or after the last of them to the start of the next tap. */
INLINE void advance_cursor(fetch_cursor *cursor, const simt_conv_transpose_parameters *p,
                           const fetch_cursor *next_tap) {
    bool stays = cursor->channels_left > TILE_K;
    cursor->input = stays ? cursor->input + TILE_K * INPUT_CHANNEL_STRIDE(p) : next_tap->input;
    cursor->weight = stays ? cursor->weight + TILE_K * WEIGHT_CHANNEL_STRIDE(p) : next_tap->weight;
    cursor->present = stays ? cursor->present : next_tap->present;
    cursor->channels_left = stays ? cursor->channels_left - TILE_K : next_tap->channels_left;
}

INLINE void write_stage(SHARED real *stage, const fetched_step *step, bool has_quads) {
    UNROLL
    for (int i = 0; i < INPUT_CHANNELS * TURNS; i++) {
        int channel = i / TURNS, turn = i % TURNS;
        int line = (FETCHED_CHANNEL + CHANNEL_AT(channel)) * SHIFTS +
                   (FETCHED_ROWS > 1 ? 0 : turn_shift(turn));
        stage[line * INPUT_PITCH + FETCHED_ROW + turn / SHIFTS * ROW_STEP] =
            widen_fetched(step->inputs + turn, TURNS, channel, FETCHES_QUADS && has_quads);
    }

    SHARED real *weights =
        stage + INPUT_REALS + (WEIGHT_LINE * TAPS + WEIGHT_TEAM) * TILE_N + WEIGHT_COLUMN;
    UNROLL
    for (int i = 0; i < WEIGHT_CHANNELS * WEIGHT_TAPS; i++) {
        int channel = i / WEIGHT_TAPS * WEIGHT_LINES, tap = i % WEIGHT_TAPS * WEIGHT_TEAMS;
        SHARED real *at = weights + (channel * TAPS + tap) * TILE_N;
        if (!is_fetched_tap(tap))
            continue;
        real values[WEIGHT_WIDTH];
        widen_run(values, step->weights + i * WEIGHT_WIDTH, WEIGHT_WIDTH, true);
#if PACKED_WEIGHTS
        *(SHARED real4 *)at = join_quad(values);
#else
        *at = values[0];
#endif
    }
}

#endif
