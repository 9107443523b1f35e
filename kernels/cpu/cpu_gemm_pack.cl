/* Packs all of B into the workspace, for tiles that would each pack the same panels. A block takes
 * one K block of one column of tiles. */
#pragma constants STORAGE
#pragma constants LANES BLOCK_SLOTS BLOCK_CHANNELS STAGES_A PACKS_LOCALLY /* gemm_microkernel.h */
#pragma constants USES_DOT                                                /* pairs.h */

#include "kernels/cpu/gemm_pack.h"

KERNEL(1, 1)
cpu_gemm_pack(OPERAND(b), OPERAND(packed), i64 first_block,
              const cpu_gemm_parameters p SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const gemm_geometry *g = &p.geometry;
    i64 block = first_block + BLOCK_INDEX, k_blocks = count_k_blocks(&p);
    gemm_corner corner = {.column = block / k_blocks * g->tile_n};
    i64 k = block % k_blocks * p.kc;
    pack_panels(&p, find_packed(&p, OPERAND_AS(char, packed), corner.column, block % k_blocks),
                OPERAND_AS(const element, b) + offset_in(g->b, 0, k, corner.column),
                (i32)smaller(p.kc, g->k - k) / ROW_K, count_n(g, corner));
}
