/* Packs weights as simt_pack describes. A square passes through shared memory, so that reads and
 * writes are both coalesced. */
#pragma constants STORAGE

#define WIDE_INDICES 1

#include "kernels/common/indices.h"
#include "kernels/common/quads.h"
#include "kernels/simt/parameters.h"

#define SIDE SIMT_PACK_SIDE
#define LINE_STEP (SIMT_PACK_THREADS / SIDE)

KERNEL(SIMT_PACK_THREADS, 1)
simt_pack_weights(OPERAND(plain), OPERAND(packed), i64 first_block,
                  const simt_pack p SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    SHARED real *square = (SHARED real *)shared_memory;
    i64 number = first_block + BLOCK_INDEX;
    i32 first_channel = take_wide_digit(&number, p.channel_squares) * SIDE;
    i64 in_channel = take_wide_digit(&number, p.in_channels);
    i64 group = take_wide_digit(&number, p.groups);
    i64 first_tap = number * SIDE;
    int lane = THREAD_INDEX & (SIDE - 1), first_line = (int)((u32)THREAD_INDEX / SIDE);

    i64 first_filter = (group * p.in_channels.value + in_channel) * p.out_channels + first_channel;
    GLOBAL const element *plain =
        OPERAND_AS(const element, plain) + first_filter * p.taps + first_tap + lane;
    plain += first_line * p.taps;
    i32 channels = first_tap + lane < p.taps ? p.out_channels - first_channel - first_line : 0;
    UNROLL
    for (int i = 0; i < SIDE; i += LINE_STEP, plain += LINE_STEP * p.taps)
        square[(first_line + i) * SIMT_PACK_PITCH + lane] = load_element(plain, i < channels);
    BARRIER();

    i64 tap_stride = (i64)p.in_channels.value * p.pitch;
    GLOBAL element *packed = OPERAND_AS(element, packed) +
                             (group * p.taps + first_tap) * tap_stride + in_channel * p.pitch +
                             first_channel + lane;
    packed += first_line * tap_stride;
    i64 taps_left = first_channel + lane < p.pitch ? p.taps - first_tap - first_line : 0;
    i32 taps = taps_left < SIDE ? (i32)taps_left : SIDE;
    UNROLL
    for (int i = 0; i < SIDE; i += LINE_STEP, packed += LINE_STEP * tap_stride)
        if (i < taps)
            *packed = narrow(square[lane * SIMT_PACK_PITCH + first_line + i]);
    LAST_BARRIER();
}
