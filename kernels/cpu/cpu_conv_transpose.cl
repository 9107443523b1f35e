/* Transposed convolution on a CPU. One work-item takes a task: a tile of positions, and a range of
 * columns. It stages the tile's input once, and sweeps it with the microkernel for each column.
 */
#pragma constants STORAGE STORES_ACC ACTIVATION HAS_RESIDUAL
#pragma constants LANES ALONG_CHANNELS BLOCK_SLOTS BLOCK_CHANNELS /* microkernel.h */
#pragma constants IS_FOLDED FOLD_TAPS FOLD_PHASES FOLD_DILATION FOLD_PADDING
#pragma constants PACKS_LOCALLY POSITION_FLOATS SPANS_PHASES

#include "kernels/cpu/conv_transpose_scratch.h"
#include "kernels/cpu/conv_transpose_stage.h"
#include "kernels/cpu/conv_transpose_store.h"

INLINE void multiply_tap(vec *acc, SHARED const real *inputs, const i64 *starts, i32 bundle_pitch,
                         PANEL const real *panel, i32 channels) {
#if ALONG_CHANNELS
    NO_UNROLL
    for (i32 left = channels; left > 0; left -= BUNDLE_CHANNELS) {
        multiply_block(acc, inputs, starts, 1, panel, min(left, BUNDLE_CHANNELS));
        inputs += bundle_pitch;
        panel += BUNDLE_CHANNELS * PANEL_ROW_FLOATS;
    }
#else
    multiply_block(acc, inputs, starts, bundle_pitch, panel, channels);
#endif
}

/* Sums one block over the listed taps, into `outer_acc`. The registers start afresh every
 * `taps_per_acc` taps, which keeps the rounding error of a long sum small. */
INLINE void sum_block(const task_scratch *scratch, SHARED const cpu_slot *slots, i32 tap_count,
                      i32 taps_per_acc, i32 bundle_pitch, PANEL const real *panel, i32 channels,
                      bool is_first, SHARED vec *outer_acc) {
    i64 starts[BLOCK_SLOTS];
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = slots[s].start * BUNDLE_CHANNELS;
    i32 t = 0;
    NO_UNROLL
    do {
        vec acc[BLOCK_VECTORS];
        clear_acc(acc);
        NO_UNROLL
        for (i32 end = min(t + taps_per_acc, tap_count); t < end; t++) {
            SHARED const cpu_tap *tap = &scratch->taps[t];
            if (meets_input(tap, slots))
                multiply_tap(acc, scratch->staged + tap->start * BUNDLE_CHANNELS, starts,
                             bundle_pitch, panel + tap->panel_offset, channels);
        }
        add_to_outer_acc(outer_acc, acc, is_first);
        is_first = false;
    } while (t < tap_count);
}

/* The column's weights, as the listed taps address them. */
INLINE PANEL const real *find_panel(const cpu_conv_transpose_parameters *p,
                                    const task_scratch *scratch, GLOBAL const element *weights,
                                    i32 group, const k_block_range *k_block,
                                    const phase_column *column, i32 tap_count) {
#if PACKS_LOCALLY
    const conv_geometry *g = &p->geometry;
    GLOBAL const element *filters =
        plain_filter(g, weights, group, k_block->first_channel, column->panel * PANEL_OUT_CHANNELS);
    pack_column(g, k_block, column->channels, filters, scratch->taps, tap_count, scratch->panel);
    return scratch->panel;
#else
    return (GLOBAL const real *)weights +
           ((i64)group * p->panels + column->panel) * packed_panel_floats(p);
#endif
}

OUTLINE void run_task(const cpu_conv_transpose_parameters *p, i64 task_number,
                      GLOBAL const element *input, GLOBAL const element *weights,
                      const epilogue_operands *outputs, SHARED char *memory) {
    const conv_geometry *g = &p->geometry;
    task_scratch scratch = divide_scratch(p, memory);

    tile_task task = start_task(p, task_number, scratch.slots);
    const position_tile *tile = &task.tile;

    NO_UNROLL
    for (i64 k_block_number = 0; k_block_number < p->k_blocks; k_block_number++) {
        bool is_last = k_block_number == p->k_blocks - 1;
        k_block_range k_block;
        locate_k_block(p, k_block_number, &k_block);
        stage_input(g, tile, &k_block, input, scratch.staged);
        SHARED vec *outer_acc = scratch.acc;
        NO_UNROLL
        for (i64 column_number = task.first_column; column_number < task.end_column;
             column_number++) {
            phase_column column;
            destination_column destination;
            locate_column(p, tile->group, column_number, &column);
            aim_destination(g, &column, outputs, &destination);
            i32 tap_count = list_taps(p, tile, &k_block, &column, scratch.taps);
            PANEL const real *panel =
                find_panel(p, &scratch, weights, tile->group, &k_block, &column, tap_count);
            NO_UNROLL
            for (i32 block = 0; block < task.blocks; block++) {
                SHARED const cpu_slot *slots = scratch.slots + block * BLOCK_SLOTS;
                if (is_last)
                    prefetch_outputs(g, &column, &destination, slots);
                sum_block(&scratch, slots, tap_count, p->taps_per_acc, tile->bundle_pitch, panel,
                          k_block.channels, k_block_number == 0, outer_acc);
                NO_UNROLL
                for (i32 s = 0; s < BLOCK_SLOTS && HAS_RESIDUAL && is_last; s++)
                    add_residual(g, tile, &column, &destination, slots[s],
                                 outer_acc + ACC_INDEX(s, 0, 0));
                if (is_last)
                    store_block(g, tile, &column, &destination, slots, outer_acc);
                outer_acc += p->k_blocks > 1 ? BLOCK_VECTORS : 0;
            }
        }
    }
}

KERNEL(1, 1)
cpu_conv_transpose(OPERAND(input), OPERAND(weight), EPILOGUE_OPERANDS, i64 first_block,
                   cpu_conv_transpose_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    epilogue_operands outputs = FIND_EPILOGUE_OPERANDS(&parameters.geometry.epilogue);
    run_task(&parameters, first_block + BLOCK_INDEX, OPERAND_AS(element, input),
             OPERAND_AS(element, weight), &outputs, (SHARED char *)shared_memory);
}
