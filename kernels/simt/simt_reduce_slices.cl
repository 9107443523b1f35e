/* Adds the partial sums of the slices, always in one order, and writes the output. */
#include "kernels/simt/divide.h"
#include "kernels/simt/elements.h"

KERNEL(SIMT_REDUCE_THREADS, 1)
simt_reduce_slices(OPERAND(partial), OPERAND(bias), OPERAND(output), i64 first_block,
                   const simt_reduce p SHARED_MEMORY_ARGUMENT) {
    i64 number = (first_block + BLOCK_INDEX) * SIMT_REDUCE_THREADS + THREAD_INDEX;
    if (first_block < 0 || number >= p.elements)
        return;
    i32 index = (i32)number, channel = 0;
    GLOBAL const float *partial = OPERAND_AS(const float, partial) + index;
    float sum = 0.0f;
    for (int slice = 0; slice < p.slices; slice++)
        sum += READ_ONLY(partial + slice * p.slice_stride);

    i64 offset = 0;
    UNROLL
    for (int i = 0; i < SIMT_TENSOR_RANK; i++) {
        i32 digit = take_digit(&index, p.sizes[i]);
        offset += digit * p.output_strides[i];
        channel = i == p.channel_dimension ? digit : channel;
    }
    sum += load_element(OPERAND_AS(const element, bias) + channel, HAS_OPERAND(bias));
    store_element(OPERAND_AS(element, output) + offset, p.relu ? rectify(sum) : sum);
}
