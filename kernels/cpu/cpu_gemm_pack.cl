/* Packs all of B into the workspace, for tiles that would each pack the same panels. A block takes
 * one chunk of one column of tiles. */
#include "kernels/cpu/gemm_pack.h"
#include "kernels/gemm_tile.h"

KERNEL(1, 1)
cpu_gemm_pack(OPERAND(b), OPERAND(packed), i64 first_block,
              const cpu_gemm_parameters p SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    const gemm_geometry *g = &p.geometry;
    i64 block = first_block + BLOCK_INDEX, chunks = count_chunks(&p);
    gemm_corner corner = {.column = block / chunks * g->tile_columns};
    i64 k = block % chunks * p.chunk_depth;
    pack_panels(&p, find_packed(&p, OPERAND_AS(char, packed), corner.column, block % chunks),
                OPERAND_AS(const element, b) + offset_in(g->b, 0, k, corner.column),
                (i32)smaller(p.chunk_depth, g->k - k), count_columns(g, corner));
}
