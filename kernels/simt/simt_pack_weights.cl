/* Packs weights as simt_pack describes. A square passes through shared memory, so that reads and
 * writes are both coalesced. */
#include "kernels/simt/elements.h"
#include "kernels/simt/parameters.h"

#define SIDE SIMT_PACK_SIDE
#define LINE_STEP (SIMT_PACK_THREADS / SIDE)
#define LINE_PITCH (SIDE + 1) /* so that a column's words lie in different banks */

KERNEL(SIMT_PACK_THREADS, 1)
simt_pack_weights(OPERAND(plain), OPERAND(packed), i64 first_block,
                  const simt_pack p SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    SHARED float *square = (SHARED float *)shared_memory;
    i64 number = first_block + BLOCK_INDEX;
    i64 first_tap = number % p.tap_squares * SIDE;
    i64 first_filter = number / p.tap_squares % p.filter_squares * SIDE;
    i64 group = number / p.tap_squares / p.filter_squares;
    int lane = THREAD_INDEX % SIDE, first_line = THREAD_INDEX / SIDE;

    i64 in_channel = (first_filter + first_line) / p.pitch;
    i64 out_channel = (first_filter + first_line) % p.pitch;
    GLOBAL const element *plain = OPERAND_AS(const element, plain) + first_tap + lane +
                                  group * p.in_channels * p.out_channels * p.taps;
    UNROLL
    for (int i = 0; i < SIDE; i += LINE_STEP) {
        square[(first_line + i) * LINE_PITCH + lane] =
            load_element(plain + (in_channel * p.out_channels + out_channel) * p.taps,
                         first_tap + lane < p.taps && in_channel < p.in_channels &&
                             out_channel < p.out_channels);
        out_channel += LINE_STEP;
        if (out_channel >= p.pitch) {
            out_channel -= p.pitch;
            in_channel++;
        }
    }
    BARRIER();

    i64 filters = p.in_channels * p.pitch;
    GLOBAL element *packed =
        OPERAND_AS(element, packed) + (group * p.taps + first_tap) * filters + first_filter + lane;
    for (int line = first_line; line < SIDE; line += LINE_STEP)
        if (first_tap + line < p.taps && first_filter + lane < filters)
            store_element(packed + line * filters, square[lane * LINE_PITCH + line]);
    LAST_BARRIER();
}
