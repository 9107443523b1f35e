/* Transposed convolution on a CPU, by Winograd's method along the width. Tasks, tiles and columns
 * are those of cpu_conv_transpose.cl, with spans for positions. Each product is a convolution over
 * depth and height of its own, whose weights sweep the whole tile a few taps at a time. */
#include "kernels/cpu/conv_scratch.h"
#include "kernels/cpu/winograd_stage.h"
#include "kernels/cpu/winograd_store.h"

/* One product of one column. */
typedef struct winograd_sweep {
    SHARED const real *inputs;
    GLOBAL const real *weights;
    i64 next_weights; /* the distance to the next product's */
    SHARED const cpu_conv_tap *taps;
    i32 tap_count;
    i32 taps_per_sum;
    i32 channels;
    i32 bundle_pitch;
    i32 prefetch_lines; /* with each bundle */
} winograd_sweep;

/* The weights outgrow the core's caches, so each block fetches a share of the next sum's. */
INLINE void multiply_tap(vec *sums, const winograd_sweep *sweep, const i64 *starts, i32 t,
                         i32 block) {
    SHARED const real *inputs = sweep->inputs + sweep->taps[t].start * BUNDLE_CHANNELS;
    GLOBAL const real *panel = sweep->weights + sweep->taps[t].panel_offset;
    i32 later = t + sweep->taps_per_sum;
    GLOBAL const real *ahead =
        sweep->weights + block * sweep->prefetch_lines * CPU_CACHE_LINE_FLOATS +
        (later < sweep->tap_count
             ? sweep->taps[later].panel_offset
             : sweep->taps[later - sweep->tap_count].panel_offset + sweep->next_weights);
    NO_UNROLL
    for (i32 left = sweep->channels; left > 0; left -= BUNDLE_CHANNELS) {
        NO_UNROLL
        for (i32 line = 0; line < sweep->prefetch_lines; line++)
            PREFETCH(ahead + line * CPU_CACHE_LINE_FLOATS);
        multiply_block(sums, inputs, starts, 1, panel, min(left, BUNDLE_CHANNELS));
        inputs += sweep->bundle_pitch;
        panel += BUNDLE_CHANNELS * PANEL_CHANNELS;
        ahead += BUNDLE_CHANNELS * PANEL_CHANNELS;
    }
}

INLINE void sum_taps(const winograd_sweep *sweep, SHARED const cpu_conv_slot *slots, i32 block,
                     i32 first_tap, bool is_first, SHARED vec *totals) {
    i64 starts[BLOCK_SLOTS];
    vec sums[BLOCK_VECTORS];
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = slots[s].start * BUNDLE_CHANNELS;
    clear_sums(sums);
    NO_UNROLL
    for (i32 t = first_tap; t < min(first_tap + sweep->taps_per_sum, sweep->tap_count); t++)
        if (meets_input(&sweep->taps[t], slots))
            multiply_tap(sums, sweep, starts, t, block);
    add_to_totals(totals, sums, is_first);
}

OUTLINE void run_task(const cpu_winograd_parameters *w, i64 task_number,
                      GLOBAL const element *input, GLOBAL const real *weights,
                      GLOBAL const element *bias, GLOBAL element *output, SHARED char *memory) {
    const cpu_conv_parameters *p = &w->spans;
    const conv_geometry *g = &p->geometry;
    conv_scratch scratch = divide_scratch(p, memory);
    conv_task task = start_task(p, task_number, scratch.slots);
    const conv_tile *tile = &task.tile;
    i32 point_pitch = p->slots_at / (i32)sizeof(real) / WINOGRAD_POINTS;
    i32 product_pitch = task.blocks * BLOCK_VECTORS;
    const i32 bundle_lines = BUNDLE_CHANNELS * PANEL_CHANNELS / CPU_CACHE_LINE_FLOATS;
    winograd_sweep sweep = {.next_weights = packed_panel_floats(p),
                            .taps = scratch.taps,
                            .bundle_pitch = tile->bundle_pitch,
                            .prefetch_lines = (bundle_lines + task.blocks - 1) / task.blocks};

    NO_UNROLL
    for (i64 chunk_number = 0; chunk_number < p->chunks; chunk_number++) {
        bool is_last = chunk_number == p->chunks - 1;
        conv_chunk chunk;
        locate_chunk(p, chunk_number, &chunk);
        stage_points(w, tile, &chunk, input, scratch.staged, point_pitch, scratch.panel);
        sweep.channels = chunk.channels;
        SHARED vec *totals = scratch.sums;
        NO_UNROLL
        for (i64 number = task.first_column; number < task.end_column; number++) {
            conv_column column;
            conv_destination destination;
            locate_column(p, tile->group, number, &column);
            aim_destination(g, &column, output, bias, &destination);
            sweep.tap_count = list_taps(p, tile, &chunk, &column, scratch.taps);
            sweep.taps_per_sum = clamp(sweep.tap_count, 1, p->taps_per_sum);
            sweep.weights = weights + ((i64)tile->group * p->panels + column.panel) * w->products *
                                          sweep.next_weights;
            NO_UNROLL
            for (i32 i = 0; i < WINOGRAD_POINTS * WINOGRAD_MAX_PHASES; i++) {
                i32 point = i / WINOGRAD_MAX_PHASES;
                i32 product = w->product_of[point][i % WINOGRAD_MAX_PHASES];
                if (product < 0)
                    continue;
                sweep.inputs = scratch.staged + point * point_pitch;
                NO_UNROLL
                for (i32 t = 0; t < max(1, sweep.tap_count); t += sweep.taps_per_sum) {
                    NO_UNROLL
                    for (i32 block = 0; block < task.blocks; block++) {
                        SHARED const cpu_conv_slot *slots = scratch.slots + block * BLOCK_SLOTS;
                        if (is_last && t == 0)
                            prefetch_spans(w, &destination, slots, product);
                        sum_taps(&sweep, slots, block, t, chunk_number == 0 && t == 0,
                                 totals + product * product_pitch + block * BLOCK_VECTORS);
                    }
                }
                sweep.weights += sweep.next_weights;
            }
            if (is_last)
                store_column(w, tile, &column, &destination, scratch.slots, totals, product_pitch);
            totals += p->chunks > 1 ? w->products * product_pitch : 0;
        }
    }
}

KERNEL(1, 1)
cpu_winograd(OPERAND(input), OPERAND(weight), OPERAND(bias), OPERAND(output), i64 first_block,
             cpu_winograd_parameters w SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    run_task(&w, first_block + BLOCK_INDEX, OPERAND_AS(element, input), OPERAND_AS(real, weight),
             OPTIONAL_OPERAND_AS(element, bias), OPERAND_AS(element, output),
             (SHARED char *)shared_memory);
}
