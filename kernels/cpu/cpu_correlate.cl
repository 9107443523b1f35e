/* A strided convolution, or the gradient for weights, on a CPU: see correlation_parameters.h. One
 * work-item takes a task: some tiles, a range of panels, and a slice of the chunks. For each tile
 * and chunk it stages the source once, and sweeps it with the register block for each panel. */
#include "kernels/cpu/correlation_block.h"

typedef struct correlation_task {
    GLOBAL const element *source, *factor;
    GLOBAL element *result;
    i32 group; /* if ACROSS_GROUPS, a vector of them */
    i32 first_vector;
    i32 panels;
    i64 end_tile;
    i64 first_chunk, end_chunk;
    SHARED real *staged;
    SHARED vec *panel, *totals, *set_aside;
    box_table tile_table, chunk_table;
    staged_shape shape;
    bool holds_panel; /* its only one */
    line_list lines;
} correlation_task;

INLINE void divide_memory(const correlation_parameters *p, SHARED char *memory,
                          correlation_task *task) {
    memory += -(size_t)memory % CPU_CACHE_LINE_BYTES;
    task->staged = (SHARED real *)memory;
    task->panel = (SHARED vec *)(memory + p->panel_at);
    task->totals = (SHARED vec *)(memory + p->totals_at);
    task->set_aside = (SHARED vec *)(memory + p->set_aside_at);
    task->tile_table.rows = (SHARED i32 *)(memory + p->tables_at);
    task->tile_table.offsets = task->tile_table.rows + p->tile_rows;
    task->chunk_table.rows = task->tile_table.offsets + p->tile_rows;
    task->chunk_table.offsets = task->chunk_table.rows + p->chunk_rows;
    task->lines.addresses = (SHARED u64 *)(memory + p->lines_at);
    task->lines.most = p->most_lines;
}

/* Sets or adds the vectors of a task's totals, or of a copy of them. */
#define MOVE_TOTALS(p, task, to_space, to, from_space, from, is_first)                             \
    NO_UNROLL                                                                                      \
    for (i32 i = 0; i < (task)->panels * (p)->tile_rows * BLOCK_CHANNELS; i++)                     \
    VEC_AT(to_space, (to) + i) =                                                                   \
        VEC_AT(from_space, (from) + i) + ((is_first) ? 0 : VEC_AT(to_space, (to) + i))

OUTLINE void list_rows(const correlation_parameters *p, const correlation_space *space,
                       const box *b, GLOBAL const element *tensor, correlation_task *task) {
    box_runs runs;
    find_runs(space, b, task->group, &runs);
    i32 vectors = task->panels * BLOCK_CHANNELS, first = task->first_vector;
    bool are_adjacent =
        !ACROSS_GROUPS && !ALONG_WIDTH && space->vector_stride == LANES * space->lane_stride;
    i32 together = are_adjacent ? vectors : 1;
    NO_UNROLL
    for (i32 v = first; v < first + vectors; v += together) {
        i32 lanes = are_adjacent ? min(vectors * LANES, p->channels - v * LANES)
                                 : lanes_of(p, task->group, v);
        FOR_EACH_RUN(&runs, offset) {
            list_matrix(&task->lines, tensor + offset + v * space->vector_stride, runs.counts[0],
                        runs.strides[0], lanes, space->lane_stride);
        }
    }
}

/* Lists what the task will touch once it has summed this chunk. */
INLINE void list_next_lines(const correlation_parameters *p, correlation_task *task,
                            i64 tile_number, box tile, i64 chunk_number) {
    task->lines.count = task->lines.fetched = 0;
    if (p->most_lines == 0)
        return;
    if (++chunk_number == task->end_chunk) {
        if (p->pass == PASS_WHOLE)
            list_rows(p, &p->kept, &tile, task->result, task);
        if (++tile_number == task->end_tile)
            return;
        locate_box(&p->kept, tile_number, &tile);
        chunk_number = task->first_chunk;
    }
    box chunk;
    locate_box(&p->summed, chunk_number, &chunk);
    list_source(p, task->group, &tile, &chunk, task->source, &task->lines);
    if (task->end_chunk - task->first_chunk > 1)
        list_rows(p, &p->summed, &chunk, task->factor, task);
}

INLINE void sum_chunk(const correlation_parameters *p, correlation_task *task, i64 tile_number,
                      const box *tile, i64 chunk_number, bool is_first) {
    box chunk;
    box_runs runs;
    staged_chunk staged = {task->staged, task->chunk_table.offsets, task->panel};
    locate_box(&p->summed, chunk_number, &chunk);
    fill_table(&p->summed, &chunk, &task->chunk_table);
    find_runs(&p->summed, &chunk, task->group, &runs);
    describe_chunk(p, tile, &chunk, &staged);
    stage_source(p, task->group, tile, &chunk, task->source, task->staged, &task->shape);
    list_next_lines(p, task, tile_number, *tile, chunk_number);
    NO_UNROLL
    for (i32 panel = 0; panel < task->panels; panel++) {
        if (!task->holds_panel)
            load_rows(p, &p->summed, &runs, task->chunk_table.rows, task->group,
                      task->first_vector + panel * BLOCK_CHANNELS, BLOCK_CHANNELS, task->factor,
                      task->panel, 0);
        SHARED vec *totals = task->totals + panel * p->tile_rows * BLOCK_CHANNELS;
        sum_panel(p, tile, task->tile_table.offsets, &staged, is_first, totals, &task->lines);
    }
    task->holds_panel = task->panels == 1 && task->end_chunk - task->first_chunk == 1;
}

OUTLINE void sum_slice(const correlation_parameters *p, correlation_task *task, i64 tile_number,
                       const box *tile, bool is_first) {
    i64 chunks = task->end_chunk - task->first_chunk;
    NO_UNROLL
    for (i64 done = 0; done < chunks; done++) {
        if (done > 0 && done % CORRELATION_CHUNKS_PER_SUM == 0) {
            MOVE_TOTALS(p, task, SHARED, task->set_aside, SHARED, task->totals,
                        done == CORRELATION_CHUNKS_PER_SUM);
            is_first = true;
        }
        sum_chunk(p, task, tile_number, tile, task->first_chunk + done, is_first);
        is_first = false;
    }
    if (chunks > CORRELATION_CHUNKS_PER_SUM)
        MOVE_TOTALS(p, task, SHARED, task->totals, SHARED, task->set_aside, false);
}

KERNEL(1, 1)
cpu_correlate(OPERAND(source), OPERAND(factor), OPERAND(bias), OPERAND(result), OPERAND(partials),
              i64 first_block, correlation_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const correlation_parameters *p = &parameters;
    correlation_task task = {OPERAND_AS(element, source), OPERAND_AS(element, factor),
                             OPERAND_AS(element, result)};
    divide_memory(p, (SHARED char *)shared_memory, &task);

    i64 number = first_block + BLOCK_INDEX;
    i64 slice = take_digit(&number, p->pass == PASS_SLICES ? p->slices : 1);
    i32 panel_reals = p->tile_rows * PANEL_CHANNELS, slice_reals = p->task_panels * panel_reals;
    GLOBAL real *partials = OPERAND_AS(real, partials) + (number * p->slices + slice) * slice_reals;
    i32 ranges = (p->panels + p->task_panels - 1) / p->task_panels;
    i32 first_panel = (i32)take_digit(&number, ranges) * p->task_panels;
    i64 first_tile =
        take_digit(&number, (p->tiles + p->task_tiles - 1) / p->task_tiles) * p->task_tiles;
    task.group = (i32)number;
    task.first_vector = first_panel * BLOCK_CHANNELS;
    task.panels = min(p->task_panels, p->panels - first_panel);
    task.end_tile = min(first_tile + p->task_tiles, p->tiles);
    task.first_chunk = slice * p->slice_chunks;
    task.end_chunk = min(task.first_chunk + p->slice_chunks, p->chunks);

    i32 vectors = task.panels * BLOCK_CHANNELS, panel_pitch = panel_reals / LANES;
    bool accumulates = p->accumulates && p->pass != PASS_SLICES;
    NO_UNROLL
    for (i64 tile_number = first_tile; tile_number < task.end_tile; tile_number++) {
        box tile;
        box_runs runs;
        locate_box(&p->kept, tile_number, &tile);
        fill_table(&p->kept, &tile, &task.tile_table);
        /* Slots past the tile's end compute its first row again, and are not stored. */
        NO_UNROLL
        for (i32 row = points_of(&tile); row % BLOCK_SLOTS != 0; row++)
            task.tile_table.offsets[row] = 0;
        find_runs(&p->kept, &tile, task.group, &runs);
        if (accumulates)
            load_rows(p, &p->kept, &runs, task.tile_table.rows, task.group, task.first_vector,
                      vectors, task.result, task.totals, panel_pitch);
        if (p->pass != PASS_FINISH)
            sum_slice(p, &task, tile_number, &tile, !accumulates);
        NO_UNROLL
        for (i32 s = 0; s < p->slices && p->pass == PASS_FINISH; s++, partials += slice_reals)
            MOVE_TOTALS(p, &task, SHARED, task.totals, GLOBAL, (GLOBAL unaligned_vec *)partials,
                        s == 0 && !accumulates);
        if (p->pass == PASS_SLICES)
            MOVE_TOTALS(p, &task, GLOBAL, (GLOBAL unaligned_vec *)partials, SHARED, task.totals,
                        true);
        else
            store_rows(p, &runs, task.tile_table.rows, task.group, task.first_vector, vectors,
                       OPTIONAL_OPERAND_AS(element, bias), task.result, task.totals, panel_pitch);
    }
}
