#include "kernels/gemm_catalogue.h"

#include "kernels/cpu/gemm_parameters.h"
#include "kernels/simt/gemm_parameters.h"

_Static_assert(sizeof(cpu_gemm_parameters) <= PM_MAX_PARAMETER_BYTES, "parameters fit a step");

extern const char pm_source_gemm_finish[], pm_source_cpu_gemm_pack[], pm_source_cpu_gemm_blocks[],
    pm_source_cpu_gemm_vector[], pm_source_simt_gemm_tiled[], pm_source_simt_gemm_vector[];

const pm_program pm_gemm_finish_program = {"gemm_finish", pm_source_gemm_finish, 4,
                                           sizeof(gemm_finish_parameters)};
const pm_program pm_cpu_gemm_pack_program = {"cpu_gemm_pack", pm_source_cpu_gemm_pack, 2,
                                             sizeof(cpu_gemm_parameters)};
const pm_program pm_cpu_gemm_blocks_program = {"cpu_gemm_blocks", pm_source_cpu_gemm_blocks, 5,
                                               sizeof(cpu_gemm_parameters)};
const pm_program pm_cpu_gemm_vector_program = {"cpu_gemm_vector", pm_source_cpu_gemm_vector, 5,
                                               sizeof(cpu_gemm_parameters)};
const pm_program pm_simt_gemm_tiled_program = {"simt_gemm_tiled", pm_source_simt_gemm_tiled, 5,
                                               sizeof(simt_gemm_parameters)};
const pm_program pm_simt_gemm_vector_program = {"simt_gemm_vector", pm_source_simt_gemm_vector, 5,
                                                sizeof(simt_gemm_parameters)};

/* None has more columns than rows. */
const pm_simt_gemm_tile pm_simt_gemm_tiles[PM_SIMT_GEMM_TILE_COUNT] = {
    {128, 128, 8, 16, 8, 255, 0}, /* large products */
    {64, 64, 8, 8, 8, 168, 255},
    {32, 32, 4, 4, 16, 96, 168}, /* small ones */
    {64, 16, 4, 4, 16, 96, 168}, /* skinny ones */
};
