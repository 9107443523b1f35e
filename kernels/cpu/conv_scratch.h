/* A task of a convolution, and the parts of local memory that it works in. */
#ifndef PM_KERNELS_CPU_CONV_SCRATCH_H
#define PM_KERNELS_CPU_CONV_SCRATCH_H

#include "kernels/cpu/conv_tile.h"

typedef struct conv_task {
    conv_tile tile;
    i32 blocks;
    i64 first_column;
    i64 end_column;
} conv_task;

INLINE conv_task start_task(const cpu_conv_parameters *p, i64 number, SHARED cpu_conv_slot *slots) {
    conv_task task;
    task.first_column = take_digit(&number, p->column_ranges) * p->task_columns;
    task.end_column = min(task.first_column + p->task_columns, p->columns);
    locate_tile(p, number, &task.tile);
    task.blocks = lay_slots(&p->geometry, &task.tile, slots);
    return task;
}

typedef struct conv_scratch {
    SHARED real *staged;
    SHARED cpu_conv_slot *slots;
    SHARED cpu_conv_tap *taps;
    SHARED vec *sums; /* one block's; all of the task's if the sum has several chunks */
    SHARED real *panel;
} conv_scratch;

INLINE conv_scratch divide_scratch(const cpu_conv_parameters *p, SHARED char *memory) {
    memory += -(size_t)memory % CPU_CACHE_LINE_BYTES;
    conv_scratch scratch = {
        .staged = (SHARED real *)memory,
        .slots = (SHARED cpu_conv_slot *)(memory + p->slots_at),
        .taps = (SHARED cpu_conv_tap *)(memory + p->taps_at),
        .sums = (SHARED vec *)(memory + p->sums_at),
        .panel = (SHARED real *)(memory + p->panel_at),
    };
    return scratch;
}

INLINE bool meets_input(SHARED const cpu_conv_tap *tap, SHARED const cpu_conv_slot *block) {
    bool meets = true;
    UNROLL
    for (int a = 0; a < AXES; a++)
        meets &= (tap->first[a] <= block->high[a]) & (tap->last[a] >= block->low[a]);
    return meets;
}

#endif
