/* Transposed convolution on a CPU. One work-item takes a task: a tile of positions, and a range of
 * columns. It stages the tile's input once, and sweeps it with the register block for each column.
 */
#include "kernels/cpu/conv_scratch.h"
#include "kernels/cpu/conv_stage.h"
#include "kernels/cpu/conv_store.h"

INLINE void multiply_tap(vec *sums, SHARED const real *inputs, const i64 *starts, i32 bundle_pitch,
                         PANEL const real *panel, i32 channels) {
#if ALONG_CHANNELS
    NO_UNROLL
    for (i32 left = channels; left > 0; left -= BUNDLE_CHANNELS) {
        multiply_block(sums, inputs, starts, 1, panel, min(left, BUNDLE_CHANNELS));
        inputs += bundle_pitch;
        panel += BUNDLE_CHANNELS * PANEL_ROW_FLOATS;
    }
#else
    multiply_block(sums, inputs, starts, bundle_pitch, panel, channels);
#endif
}

/* Sums one block over the listed taps, into `totals`. The registers start afresh every
 * `taps_per_sum` taps, which keeps the rounding error of a long sum small. */
INLINE void sum_block(const conv_scratch *scratch, SHARED const cpu_conv_slot *slots, i32 tap_count,
                      i32 taps_per_sum, i32 bundle_pitch, PANEL const real *panel, i32 channels,
                      bool is_first, SHARED vec *totals) {
    i64 starts[BLOCK_SLOTS];
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = slots[s].start * BUNDLE_CHANNELS;
    i32 t = 0;
    NO_UNROLL
    do {
        vec sums[BLOCK_VECTORS];
        clear_sums(sums);
        NO_UNROLL
        for (i32 end = min(t + taps_per_sum, tap_count); t < end; t++) {
            SHARED const cpu_conv_tap *tap = &scratch->taps[t];
            if (meets_input(tap, slots))
                multiply_tap(sums, scratch->staged + tap->start * BUNDLE_CHANNELS, starts,
                             bundle_pitch, panel + tap->panel_offset, channels);
        }
        add_to_totals(totals, sums, is_first);
        is_first = false;
    } while (t < tap_count);
}

/* The column's weights, as the listed taps address them. */
INLINE PANEL const real *find_panel(const cpu_conv_parameters *p, const conv_scratch *scratch,
                                    GLOBAL const element *weights, i32 group,
                                    const conv_chunk *chunk, const conv_column *column,
                                    i32 tap_count) {
#if PACKS_LOCALLY
    const conv_geometry *g = &p->geometry;
    GLOBAL const element *filters =
        plain_filter(g, weights, group, chunk->first_channel, column->panel * PANEL_CHANNELS);
    pack_column(g, chunk, column->channels, filters, scratch->taps, tap_count, scratch->panel);
    return scratch->panel;
#else
    return (GLOBAL const real *)weights +
           ((i64)group * p->panels + column->panel) * packed_panel_floats(p);
#endif
}

OUTLINE void run_task(const cpu_conv_parameters *p, i64 task_number, GLOBAL const element *input,
                      GLOBAL const element *weights, GLOBAL const element *bias,
                      GLOBAL element *output, SHARED char *memory) {
    const conv_geometry *g = &p->geometry;
    conv_scratch scratch = divide_scratch(p, memory);

    conv_task task = start_task(p, task_number, scratch.slots);
    const conv_tile *tile = &task.tile;

    NO_UNROLL
    for (i64 chunk_number = 0; chunk_number < p->chunks; chunk_number++) {
        bool is_last = chunk_number == p->chunks - 1;
        conv_chunk chunk;
        locate_chunk(p, chunk_number, &chunk);
        stage_input(g, tile, &chunk, input, scratch.staged);
        SHARED vec *totals = scratch.sums;
        NO_UNROLL
        for (i64 column_number = task.first_column; column_number < task.end_column;
             column_number++) {
            conv_column column;
            conv_destination destination;
            locate_column(p, tile->group, column_number, &column);
            aim_destination(g, &column, output, bias, &destination);
            i32 tap_count = list_taps(p, tile, &chunk, &column, scratch.taps);
            PANEL const real *panel =
                find_panel(p, &scratch, weights, tile->group, &chunk, &column, tap_count);
            NO_UNROLL
            for (i32 block = 0; block < task.blocks; block++) {
                SHARED const cpu_conv_slot *slots = scratch.slots + block * BLOCK_SLOTS;
                if (is_last)
                    prefetch_outputs(g, &column, &destination, slots);
                sum_block(&scratch, slots, tap_count, p->taps_per_sum, tile->bundle_pitch, panel,
                          chunk.channels, chunk_number == 0, totals);
                if (is_last)
                    store_block(g, tile, &column, &destination, slots, totals);
                totals += p->chunks > 1 ? BLOCK_VECTORS : 0;
            }
        }
    }
}

KERNEL(1, 1)
cpu_conv_transpose(OPERAND(input), OPERAND(weight), OPERAND(bias), OPERAND(output), i64 first_block,
                   cpu_conv_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    run_task(&parameters, first_block + BLOCK_INDEX, OPERAND_AS(element, input),
             OPERAND_AS(element, weight), OPTIONAL_OPERAND_AS(element, bias),
             OPERAND_AS(element, output), (SHARED char *)shared_memory);
}
