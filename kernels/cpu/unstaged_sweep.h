/* The microkernel of cpu_unstaged.cl, and its sweep over a list of slots.
 *
 * Its vectors run along the output channels, and inputs are broadcast. If ALONG_K they run along
 * the input channels, and an accumulator's lanes are added up at the end. */
#ifndef PM_KERNELS_CPU_UNSTAGED_SWEEP_H
#define PM_KERNELS_CPU_UNSTAGED_SWEEP_H

#include "kernels/cpu/conv_transpose_parameters.h"
#include "kernels/cpu/pairs.h"
#include "kernels/cpu/unstaged_walk.h"
#include "kernels/cpu/vector_runs.h"

#define BLOCK_VECTORS (BLOCK_SLOTS * BLOCK_CHANNELS)
#define STEP_ROWS (ALONG_K ? 1 : STEP_CHANNELS / ROW_K)
#define LINE_ELEMENTS (CPU_CACHE_LINE_BYTES / (i32)sizeof(element))
#define STEP_LINES (STEP_ROWS * ROW_K * LANES / LINE_ELEMENTS) /* of one vector's weights */
#define PREFETCH_ROWS 40 /* the microkernel takes about as long for these as memory for a line */

/* With many channels, positions lie a large power of two apart and share a set of the first cache.
 * Prefetches run this far ahead along K, or they would evict the lines that are being read. */
#define SKEW_ELEMENTS (4 * LINE_ELEMENTS)
/* From this many channels on, the processor sees each position's lines coming by itself. */
#define STREAM_ELEMENTS (64 * LINE_ELEMENTS)

/* One panel, over one box. Every pointer is at the panel's first channel. */
typedef struct panel_sweep {
    GLOBAL const element *input, *weights;
    i64 vector_stride; /* in the weights */
    i64 next_weights;  /* from these to those of the sweep that follows */
    SHARED const unstaged_slot *slots;
    SHARED const unstaged_step *steps;
    i32 slot_count, step_count;
    i32 channels; /* that exist */
    i32 in_channels;
    i64 last_tap; /* its step's `input`, at channel 0 */
    i32 acc_pitch;
    SHARED vec *waiting;
    GLOBAL element *output;
    GLOBAL const element *residual;
    i64 channel_stride; /* in those two */
    lane_epilogue epilogues[BLOCK_CHANNELS];
} panel_sweep;

INLINE void multiply_step(vec *acc, GLOBAL const element **inputs, i64 input,
                          GLOBAL const element *weights, const i64 *vectors) {
    UNROLL
    for (int i = 0; i < STEP_ROWS * ROW_PASSES; i++) {
        int k = i / ROW_PASSES * ROW_K, pass = i % ROW_PASSES;
        vec factors[BLOCK_CHANNELS];
        UNROLL
        for (int v = 0; v < BLOCK_CHANNELS; v++)
            factors[v] = factor_of(load_rows(weights + vectors[v] + k * LANES), pass);
        UNROLL
        for (int s = 0; s < BLOCK_SLOTS; s++) {
            GLOBAL const element *at = inputs[s] + input + k;
            vec value = factor_of(ALONG_K ? load_rows(at) : (vec)load_row(at), pass);
            UNROLL
            for (int v = 0; v < BLOCK_CHANNELS; v++)
                acc[s * BLOCK_CHANNELS + v] =
                    multiply_add(acc[s * BLOCK_CHANNELS + v], value, factors[v]);
            UNROLL
            for (int v = 0; v < BLOCK_CHANNELS; v++)
                PIN(acc[s * BLOCK_CHANNELS + v]);
        }
    }
}

#if ALONG_K

INLINE void finish_block(const panel_sweep *sweep, SHARED const unstaged_slot *slots, i32 count,
                         vec *acc) {
    /* Each round adds neighbouring lanes, and so halves the vectors. */
    int vectors = BLOCK_VECTORS;
    UNROLL
    for (int round = 1; round < LANES; round *= 2) {
        UNROLL
        for (int i = 0; i < (BLOCK_VECTORS + 1) / 2; i++) {
            vec low = acc[2 * i], high = acc[min(2 * i + 1, vectors - 1)];
            if (2 * i < vectors)
                acc[i] = (vec)(low.even, high.even) + (vec)(low.odd, high.odd);
        }
        vectors = (vectors + 1) / 2;
    }
    real sums[BLOCK_VECTORS + LANES];
    UNROLL
    for (int i = 0; i * LANES < BLOCK_VECTORS; i++)
        VEC_AT(__private, sums + i * LANES) = acc[i];
    NO_UNROLL
    for (i32 v = 0; v < sweep->channels; v++) {
        real bias = sweep->epilogues[v].bias.x, slope = sweep->epilogues[v].slopes.x;
        GLOBAL element *output = sweep->output + v * sweep->channel_stride;
        GLOBAL const element *residual = sweep->residual;
        NO_UNROLL
        for (i32 s = 0; s < count; s++) {
            real sum = sums[s * BLOCK_CHANNELS + v] + bias;
            if (residual)
                sum += residual[v * sweep->channel_stride + slots[s].result];
            output[slots[s].result] = activate(sum, slope);
        }
    }
}

#else

/* For whole vectors of neighbouring channels. */
INLINE void store_slot(const panel_sweep *sweep, GLOBAL element *output,
                       GLOBAL const element *residual, i64 result, const vec *acc) {
    UNROLL
    for (int v = 0; v < BLOCK_CHANNELS; v++) {
        vec sum = residual ? acc[v] + load_vec(residual + result + v * LANES) : acc[v];
        store_vec(output + result + v * LANES, finish_vector(sum, &sweep->epilogues[v]));
    }
}

INLINE void finish_block(const panel_sweep *sweep, SHARED const unstaged_slot *slots, i32 count,
                         vec *acc) {
    SHARED vec *waiting = sweep->waiting;
    i64 pitch = sweep->acc_pitch;
    if (pitch) {
        UNROLL
        for (int s = 0; s < BLOCK_SLOTS; s++) {
            SHARED vec *to = waiting + slots[s].result;
            UNROLL
            for (int v = 0; v < BLOCK_CHANNELS; v++)
                if (s < count)
                    to[v * pitch] += acc[s * BLOCK_CHANNELS + v];
        }
        return;
    }
    vec sums[BLOCK_VECTORS]; /* a loop can index these, as it cannot registers */
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        sums[i] = acc[i];
    GLOBAL element *output = sweep->output;
    GLOBAL const element *residual = sweep->residual;
    NO_UNROLL
    for (i32 s = 0; s < count; s++)
        store_slot(sweep, output, residual, slots[s].result, sums + s * BLOCK_CHANNELS);
}

#endif

/* Asks for the outputs of a later block. ALONG_K has no time in its loop to ask for inputs, and
 * asks here for the last tap's, which no earlier block has read. */
INLINE void prefetch_block(const panel_sweep *sweep, SHARED const unstaged_slot *slots) {
    if (!sweep->acc_pitch) {
        UNROLL
        for (int s = 0; s < (ALONG_K ? 1 : BLOCK_SLOTS); s++) {
            UNROLL
            for (int v = 0; v < BLOCK_CHANNELS; v += ALONG_K ? 1 : max(1, LINE_ELEMENTS / LANES))
                PREFETCH(sweep->output + slots[s].result +
                         v * (ALONG_K ? sweep->channel_stride : LANES));
        }
    }
    NO_UNROLL
    for (i32 c = 0; ALONG_K && c < sweep->in_channels; c += LINE_ELEMENTS) {
        UNROLL
        for (int s = 0; s < BLOCK_SLOTS; s++)
            PREFETCH(sweep->input + (sweep->last_tap + c) + slots[s].input);
    }
}

/* The two distances lead from what the block reads to what it prefetches. */
INLINE void sum_block(vec *acc, const panel_sweep *sweep, SHARED const unstaged_slot *slots,
                      const i64 *vectors, i64 inputs_ahead, i64 weights_ahead) {
    GLOBAL const element *inputs[BLOCK_SLOTS], *weights = sweep->weights;
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        inputs[s] = sweep->input + slots[s].input;
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        acc[i] = 0;
    NO_UNROLL
    for (SHARED const unstaged_step *step = sweep->steps, *end = step + sweep->step_count;
         step < end; step++) {
        GLOBAL const element *row = weights + step->weight;
        if (STEP_ROWS > 1) {
            UNROLL
            for (int v = 0; v < BLOCK_CHANNELS; v++)
                PREFETCH(row + weights_ahead + vectors[v]);
            UNROLL
            for (int s = 0; s < BLOCK_SLOTS; s++)
                PREFETCH(inputs[s] + (step->input + inputs_ahead));
        }
        multiply_step(acc, inputs, step->input, row, vectors);
    }
}

OUTLINE void sweep_panel(const panel_sweep *sweep) {
    /* A vector that does not exist computes the last one again. */
    i64 vectors[BLOCK_CHANNELS];
    UNROLL
    for (int v = 0; v < BLOCK_CHANNELS; v++)
        vectors[v] = v ? min(v, (sweep->channels - 1) / VECTOR_CHANNELS) * sweep->vector_stride : 0;
    i32 lead = (1 + PREFETCH_ROWS / (1 + sweep->step_count * STEP_ROWS)) * BLOCK_SLOTS;
    SHARED const unstaged_slot *slots = sweep->slots;
    NO_UNROLL
    for (i32 left = sweep->slot_count; left > 0; left -= BLOCK_SLOTS, slots += BLOCK_SLOTS) {
        SHARED const unstaged_slot *later = slots + min(lead, left - 1);
        prefetch_block(sweep, later);
        /* The last few blocks take turns among the lines of the next sweep's weights. */
        i64 turn = (u32)(left - 1) / BLOCK_SLOTS;
        vec acc[BLOCK_VECTORS];
        sum_block(acc, sweep, slots, vectors,
                  sweep->in_channels < STREAM_ELEMENTS ? later->input - slots->input + SKEW_ELEMENTS
                                                       : 0,
                  turn < STEP_LINES ? sweep->next_weights + turn * LINE_ELEMENTS : 0);
        finish_block(sweep, slots, min(left, BLOCK_SLOTS), acc);
    }
}

#endif
