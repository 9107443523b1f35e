/* A product with few tiles is cut along its terms. Each slice writes its sums as its threads hold
 * them, so that every access is coalesced. The same kernel then adds them, always in one order. */
#ifndef PM_KERNELS_TENSOR_SLICES_H
#define PM_KERNELS_TENSOR_SLICES_H

#include "kernels/tensor/main_loop.h"

struct block_share {
    index_t tile;
    i32 slice;
    i64 first_term;
    i64 terms;
};

INLINE block_share find_share(const tensor_slicing &slicing, i64 block, i64 terms) {
    block_share share = {(index_t)block, 0, 0, terms};
    if (slicing.pass == TENSOR_PASS_SLICE) {
        share.slice = (i32)block;
        share.tile = take_digit(&share.slice, slicing.tiles);
        share.first_term = share.slice * slicing.terms;
        share.terms = min(slicing.terms, terms - share.first_term);
    }
    return share;
}

/* Gives whether the sums are whole, and so are to be stored. It then has passed a barrier. */
template <class Loader>
INLINE bool find_sums(thread_sums &sums, Loader &loader, const tensor_slicing &slicing,
                      const block_share &share, float4 *workspace, float4 *shared_memory) {
    constexpr i64 TILE_QUADS = FRAGMENTS * THREADS;
    sums.clear();
    if (slicing.pass != TENSOR_PASS_FINISH)
        multiply(sums, loader, (char *)shared_memory);
    if (slicing.pass == TENSOR_PASS_WHOLE)
        return true;

    i64 slice_quads = slicing.tiles.value * TILE_QUADS;
    float4 *own = workspace + share.slice * slice_quads + share.tile * TILE_QUADS + THREAD_INDEX;
    if (slicing.pass == TENSOR_PASS_SLICE) {
        UNROLL_ON_DEVICE
        for (int i = 0; i < FRAGMENTS; i++) {
            const float *quad = sums.quads[i];
            own[i * THREADS] = make_float4(quad[0], quad[1], quad[2], quad[3]);
        }
        return false;
    }
    NO_UNROLL
    for (i32 slice = 0; slice < slicing.slices; slice++, own += slice_quads) {
        UNROLL_ON_DEVICE
        for (int i = 0; i < FRAGMENTS; i++) {
            float4 part = own[i * THREADS];
            float *quad = sums.quads[i];
            quad[0] += part.x, quad[1] += part.y, quad[2] += part.z, quad[3] += part.w;
        }
    }
    BARRIER();
    return true;
}

#endif
