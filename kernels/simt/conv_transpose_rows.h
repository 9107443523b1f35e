/* Stores rows that allow no quads, such as those of an odd width, from the direct
 * kernel.
 *
 * A thread's outputs are neighbours, so a warp that stored one of each thread's would use a
 * fraction of every sector. The outputs pass through shared memory instead, and neighbouring
 * threads store neighbouring ones. Every thread of the block must call store_by_lanes(). */
#ifndef PM_KERNELS_SIMT_CONV_TRANSPOSE_ROWS_H
#define PM_KERNELS_SIMT_CONV_TRANSPOSE_ROWS_H

#include "kernels/simt/conv_transpose_store.h"

#define RUN_OUTPUTS (THREAD_M * FOLD)
#define COUNT_BITS 5

/* One column of every thread. The pitch keeps the threads in different banks. */
typedef struct run_table {
    u64 places[THREADS]; /* a run's offset, and below it the count of its outputs */
    real values[RUN_OUTPUTS][THREADS + 32 / RUN_OUTPUTS];
} run_table;

INLINE void store_by_lanes(SHARED run_table *table, const accumulators *block,
                           const output_places *places, GLOBAL result_t *output) {
    i32 outputs = 0;
    UNROLL
    for (int row = 0; row < THREAD_M; row++)
        outputs += places->row_outputs[row];
    i32 first_run = (i32)((u32)THREAD_INDEX / RUN_OUTPUTS),
        index = THREAD_INDEX & (RUN_OUTPUTS - 1);
    UNROLL
    for (int column = 0; column < THREAD_N; column++) {
        BARRIER();
        if (column == 0)
            table->places[THREAD_INDEX] = (u64)places->row_offsets[0] << COUNT_BITS | (u32)outputs;
        UNROLL
        for (int i = 0; i < RUN_OUTPUTS; i++)
            table->values[i][THREAD_INDEX] = block->acc[ACC_INDEX(i % FOLD, i / FOLD, column)];
        BARRIER();
        GLOBAL result_t *start = output + (places->column_offsets[column] + index);
        UNROLL
        for (int i = 0; i < RUN_OUTPUTS; i++) {
            int run = first_run + i * (THREADS / RUN_OUTPUTS);
            u64 place = table->places[run];
            result_t value = TO_RESULT(table->values[index][run]);
            if (index < (i32)(place % (1 << COUNT_BITS)) &&
                places->column_offsets[column] != NO_COLUMN)
                start[place >> COUNT_BITS] = value;
        }
    }
}

#endif
