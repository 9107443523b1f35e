/* Chunks of 16 bytes, and the words that all tensor kernels use. They are C++, for CUDA alone. */
#ifndef PM_KERNELS_TENSOR_CHUNK_H
#define PM_KERNELS_TENSOR_CHUNK_H

#include "kernels/dialect.h"
#include "kernels/element.h"
#include "kernels/tensor/parameters.h"

#define METHOD __device__ __forceinline__
#define LAMBDA __attribute__((always_inline))

/* The test driver follows UNROLL too, and would spend most of its time compiling. */
#define UNROLL_ON_DEVICE _Pragma("unroll 64")

constexpr int WARP = 32;
constexpr int CHUNK = TENSOR_CHUNK_BYTES / sizeof(element);
constexpr int MMA_DEPTH = TENSOR_MMA_BYTES / sizeof(element);

INLINE bool is_aligned_to(const void *address, int bytes) {
    return (u64)address % bytes == 0;
}

/* Gives each element a register, so that nothing waits for the loads. */
INLINE void gather_chunk(u32 *elements, const element *first, i64 stride, bool is_present,
                         i32 count) {
    UNROLL_ON_DEVICE
    for (int i = 0; i < CHUNK; i++, first += stride)
        elements[i] = load_bits_if<sizeof(element)>(first, is_present & (i < count));
}

/* f32 becomes TF32. */
INLINE uint4 round_chunk(const u32 *elements) {
    u32 words[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = IS_HALF ? elements[2 * i % CHUNK] + (elements[(2 * i + 1) % CHUNK] << 16)
                           : float_to_tf32(FLOAT_OF_BITS(elements[i]));
    return make_uint4(words[0], words[1], words[2], words[3]);
}

/* From an address that is aligned only to an element. */
INLINE uint2 read_half_chunk(const element *first, bool is_present) {
    u32 words[2] = {};
    UNROLL
    for (int i = 0; i < CHUNK / 2; i++)
        words[i * 4 / CHUNK] += load_bits_if<sizeof(element)>(first + i, is_present)
                                << (IS_HALF ? i % 2 * 16 : 0);
    return make_uint2(words[0], words[1]);
}

#endif
