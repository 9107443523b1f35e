/* Applies the epilogue to a block's accumulators, and writes them in any layout. */
#ifndef PM_KERNELS_CPU_CONV_TRANSPOSE_STORE_H
#define PM_KERNELS_CPU_CONV_TRANSPOSE_STORE_H

#include "kernels/cpu/conv_transpose_column.h"
#include "kernels/cpu/vector_epilogue.h"

typedef struct destination_column {
    GLOBAL element *output; /* at the column's first channel and its phase */
    GLOBAL const element *residual;
    real bias[PANEL_CHANNELS];
    real slopes[IS_PRELU ? PANEL_CHANNELS : 1];
} destination_column;

INLINE void aim_destination(const conv_geometry *g, const phase_column *column,
                            const epilogue_operands *operands, destination_column *to) {
    i64 offset = column->first_channel * g->output_channel_stride;
    UNROLL
    for (int a = 0; a < AXES; a++)
        offset += column->phase[a] * g->axes[a].output_stride;
    to->output = operands->output + offset;
    to->residual = operands->residual + (HAS_RESIDUAL ? offset : 0);
    NO_UNROLL
    for (i32 c = 0; c < PANEL_CHANNELS; c++) {
        i32 channel = column->first_channel + (SPANS_PHASES ? 0 : c);
        bool exists = c < column->channels;
        to->bias[c] = operands->bias && exists ? widen(operands->bias[channel]) : 0;
        to->slopes[IS_PRELU ? c : 0] = find_slope(&g->epilogue, operands->slopes + channel, exists);
    }
}

/* How many outputs exist, of those that `run` positions along a row have in this column. */
INLINE i32 count_outputs(const conv_geometry *g, const position_tile *tile,
                         const phase_column *column, const cpu_slot *slot, i32 run) {
    i32 left[AXES];
    UNROLL
    for (int a = 0; a < AXES; a++)
        left[a] = g->axes[a].output - column->phase[a] -
                  (tile->origin[a] + slot->at[a]) * g->axes[a].stride;
    if (slot->sample >= tile->samples || left[AXIS_D] <= 0 || left[AXIS_H] <= 0 ||
        left[AXIS_W] <= 0)
        return 0;
    return min(run * FOLD_PHASES,
               IS_FOLDED ? left[AXIS_W] : (left[AXIS_W] - 1) / g->axes[AXIS_W].stride + 1);
}

#if ALONG_CHANNELS

/* For the column's channels from `c` on. */
INLINE vec finish_channels(vec sum, const destination_column *to, i32 c) {
    return activate_vec(sum + VEC_AT(__private, to->bias + c),
                        IS_PRELU ? VEC_AT(__private, to->slopes + c) : (vec)to->slopes[0]);
}

INLINE void add_residual(const conv_geometry *g, const position_tile *tile,
                         const phase_column *column, const destination_column *to, cpu_slot slot,
                         SHARED vec *acc) {
    i64 stride = PANEL_OUTPUT_STRIDE(g);
    NO_UNROLL
    for (i32 f = 0, phases = count_outputs(g, tile, column, &slot, 1); f < phases; f++) {
        GLOBAL const element *from =
            to->residual + slot.output_offset + f * g->axes[AXIS_W].output_stride;
        NO_UNROLL
        for (i32 c = 0; c < column->channels; c += LANES)
            acc[ACC_INDEX(0, c / LANES, f)] +=
                load_lanes(from + c * stride, stride, column->channels - c);
    }
}

INLINE void store_block(const conv_geometry *g, const position_tile *tile,
                        const phase_column *column, const destination_column *to,
                        SHARED const cpu_slot *slots, SHARED vec *acc) {
    i64 width_stride = g->axes[AXIS_W].output_stride;
    i32 vector_channels = PANEL_OUTPUT_STRIDE(g) == 1 ? column->channels / LANES * LANES : 0;
    i32 phases[BLOCK_SLOTS];
    NO_UNROLL
    for (i32 s = 0; s < BLOCK_SLOTS; s++) {
        cpu_slot slot = slots[s];
        phases[s] = slot.is_whole ? FOLD_PHASES : count_outputs(g, tile, column, &slot, 1);
        UNROLL
        for (int c = 0; c < BLOCK_CHANNELS; c++) {
            UNROLL
            for (int f = 0; f < FOLD_PHASES; f++) {
                SHARED vec *sum = &acc[ACC_INDEX(s, c, f)];
                vec value = finish_channels(*sum, to, c * LANES);
                if (c * LANES >= vector_channels)
                    *sum = value;
                else if (f < phases[s])
                    store_vec(to->output + slot.output_offset + f * width_stride + c * LANES,
                              value);
            }
        }
    }
    /* Channel by channel, so that neighbouring positions fill a cache line before it leaves. */
    NO_UNROLL
    for (i32 c = vector_channels; c < column->channels; c++) {
        GLOBAL element *channel = to->output + c * PANEL_OUTPUT_STRIDE(g);
        SHARED const real *lane = (SHARED real *)&acc[ACC_INDEX(0, c / LANES, 0)] + c % LANES;
        UNROLL
        for (int s = 0; s < BLOCK_SLOTS; s++) {
            UNROLL
            for (int f = 0; f < FOLD_PHASES; f++)
                if (f < phases[s])
                    channel[slots[s].output_offset + f * width_stride] =
                        narrow(lane[ACC_INDEX(s, 0, f) * LANES]);
        }
    }
}

#else

#define SLOT_OUTPUTS (FOLD_PHASES * LANES)

/* One channel of one slot, with its phases in the order of the output's row. */
INLINE void finish_row(SHARED const vec *acc, const destination_column *to, i32 c, vec *row) {
    vec phases[FOLD_PHASES];
    UNROLL
    for (int f = 0; f < FOLD_PHASES; f++)
        phases[f] = activate_vec(acc[f] + to->bias[c], (vec)to->slopes[IS_PRELU ? c : 0]);
#if FOLD_PHASES & (FOLD_PHASES - 1)
    NO_UNROLL
    for (i32 lane = 0; lane < LANES; lane++) {
        UNROLL
        for (int f = 0; f < FOLD_PHASES; f++)
            ((real *)row)[lane * FOLD_PHASES + f] = ((real *)phases)[f * LANES + lane];
    }
#else
    INTERLEAVE(phases, FOLD_PHASES);
    UNROLL
    for (int f = 0; f < FOLD_PHASES; f++)
        row[f] = phases[f];
#endif
}

/* The general case: a slot that crosses rows or an edge, or outputs that are not contiguous. */
INLINE void store_pieces(const conv_geometry *g, const position_tile *tile,
                         const phase_column *column, const destination_column *to, cpu_slot slot,
                         const real *rows) {
    i64 step = g->axes[AXIS_W].output_stride * (IS_FOLDED ? 1 : g->axes[AXIS_W].stride);
    i32 first = slot.start;
    NO_UNROLL
    for (; slot.sample < tile->samples && slot.start - first < LANES; next_row(tile, &slot)) {
        i32 lane = slot.start - first;
        i32 run = min(LANES - lane, tile->size[AXIS_W] - slot.at[AXIS_W]);
        i32 count = count_outputs(g, tile, column, &slot, run);
        GLOBAL element *output = to->output + output_offset_of(g, tile, &slot);
        const real *piece = rows + lane * FOLD_PHASES;
        NO_UNROLL
        for (i32 c = 0; c < column->channels; c++) {
            if (step == 1) {
                copy_out(output, piece, count);
            } else {
                NO_UNROLL
                for (i32 i = 0; i < count; i++)
                    output[i * step] = narrow(piece[i]);
            }
            output += PANEL_OUTPUT_STRIDE(g);
            piece += SLOT_OUTPUTS;
        }
    }
}

/* Walks the slot's rows as store_pieces() does. */
INLINE void add_residual(const conv_geometry *g, const position_tile *tile,
                         const phase_column *column, const destination_column *to, cpu_slot slot,
                         SHARED vec *acc) {
    i64 step = g->axes[AXIS_W].output_stride * (IS_FOLDED ? 1 : g->axes[AXIS_W].stride);
    i32 first = slot.start;
    NO_UNROLL
    for (; slot.sample < tile->samples && slot.start - first < LANES; next_row(tile, &slot)) {
        i32 lane = slot.start - first;
        i32 run = min(LANES - lane, tile->size[AXIS_W] - slot.at[AXIS_W]);
        i32 count = count_outputs(g, tile, column, &slot, run);
        GLOBAL const element *from = to->residual + output_offset_of(g, tile, &slot);
        NO_UNROLL
        for (i32 c = 0; c < column->channels; c++, from += PANEL_OUTPUT_STRIDE(g)) {
            SHARED real *phases = (SHARED real *)&acc[ACC_INDEX(0, c, 0)];
            if (FOLD_PHASES == 1 && count == LANES) {
                VEC_AT(SHARED, phases) += load_lanes(from, step, LANES);
                continue;
            }
            NO_UNROLL
            for (u32 i = 0; i < count; i++)
                phases[i % FOLD_PHASES * LANES + lane + i / FOLD_PHASES] += widen(from[i * step]);
        }
    }
}

/* A whole slot whose channels are neighbours: each output's go together. */
INLINE void store_turned(GLOBAL element *output, i64 step, vec rows[BLOCK_CHANNELS][FOLD_PHASES]) {
    NO_UNROLL
    for (i32 f = 0; f < FOLD_PHASES; f++, output += LANES * step) {
        vec turned[BLOCK_CHANNELS];
        UNROLL
        for (int c = 0; c < BLOCK_CHANNELS; c++)
            turned[c] = rows[c][f];
        INTERLEAVE(turned, BLOCK_CHANNELS);
        if (step == BLOCK_CHANNELS) {
            copy_out(output, (const real *)turned, BLOCK_CHANNELS * LANES);
            continue;
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            copy_out(output + i * step, (const real *)turned + i * BLOCK_CHANNELS, BLOCK_CHANNELS);
    }
}

INLINE void store_block(const conv_geometry *g, const position_tile *tile,
                        const phase_column *column, const destination_column *to,
                        SHARED const cpu_slot *slots, SHARED vec *acc) {
    bool has_all_phases = g->axes[AXIS_W].stride == FOLD_PHASES;
    bool is_contiguous = has_all_phases && g->axes[AXIS_W].output_stride == 1;
    bool can_turn = CPU_TURNS_CHANNELS(BLOCK_CHANNELS) && has_all_phases &&
                    PANEL_OUTPUT_STRIDE(g) == 1 && column->channels == BLOCK_CHANNELS;
    NO_UNROLL
    for (i32 s = 0; s < BLOCK_SLOTS; s++) {
        if (is_contiguous && slots[s].is_whole) {
            GLOBAL element *output = to->output + slots[s].output_offset;
            NO_UNROLL
            for (i32 c = 0; c < column->channels; c++, output += PANEL_OUTPUT_STRIDE(g)) {
                vec row[FOLD_PHASES];
                finish_row(&acc[ACC_INDEX(s, c, 0)], to, c, row);
                UNROLL
                for (int f = 0; f < FOLD_PHASES; f++)
                    store_vec(output + f * LANES, row[f]);
            }
        } else {
            vec rows[BLOCK_CHANNELS][FOLD_PHASES];
            NO_UNROLL
            for (i32 c = 0; c < column->channels; c++)
                finish_row(&acc[ACC_INDEX(s, c, 0)], to, c, rows[c]);
            if (can_turn && slots[s].is_whole)
                store_turned(to->output + slots[s].output_offset, g->axes[AXIS_W].output_stride,
                             rows);
            else
                store_pieces(g, tile, column, to, slots[s], (const real *)rows);
        }
    }
}

#endif

/* Asks for the cache lines that a block will write, so that they arrive while it computes. */
INLINE void prefetch_outputs(const conv_geometry *g, const phase_column *column,
                             const destination_column *to, SHARED const cpu_slot *slots) {
    i64 channel_step = PANEL_OUTPUT_STRIDE(g) * SLOT_CHANNELS;
    i64 phase_step = g->axes[AXIS_W].output_stride * SLOT_POSITIONS;
    if (!ALONG_CHANNELS && channel_step == 1)
        channel_step = phase_step / BLOCK_CHANNELS;
    NO_UNROLL
    for (i32 s = 0; s < BLOCK_SLOTS; s++) {
        UNROLL
        for (int c = 0; c < BLOCK_CHANNELS; c++) {
            UNROLL
            for (int f = 0; f < FOLD_PHASES; f++)
                PREFETCH(to->output + slots[s].output_offset + c * channel_step + f * phase_step);
        }
    }
}

#endif
