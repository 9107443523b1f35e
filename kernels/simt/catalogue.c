#include "kernels/simt/catalogue.h"

#include "kernels/simt/parameters.h"

_Static_assert(sizeof(simt_conv) <= PM_MAX_PARAMETER_BYTES, "the parameters must fit a step");

extern const char pm_source_simt_conv_tiled[], pm_source_simt_conv_direct[],
    pm_source_simt_pack_weights[], pm_source_simt_reduce_slices[];

const pm_program pm_simt_conv_tiled = {"simt_conv_tiled", pm_source_simt_conv_tiled, 4,
                                       sizeof(simt_conv)};
const pm_program pm_simt_conv_direct = {"simt_conv_direct", pm_source_simt_conv_direct, 4,
                                        sizeof(simt_conv)};
const pm_program pm_simt_pack_weights = {"simt_pack_weights", pm_source_simt_pack_weights, 2,
                                         sizeof(simt_pack)};
const pm_program pm_simt_reduce_slices = {"simt_reduce_slices", pm_source_simt_reduce_slices, 3,
                                          sizeof(simt_reduce)};

/* Few, so that the sizes of one layer share few kernels. None has more rows than threads. */
const pm_simt_tile pm_simt_tiles[PM_SIMT_TILE_COUNT] = {
    {128, 128, 8, 16, 255, 97, INT32_MAX}, /* thick layers */
    {128, 64, 8, 8, 168, 33, INT32_MAX},   {128, 32, 4, 8, 128, 1, 96},
    {64, 64, 8, 8, 168, 33, INT32_MAX}, /* small grids, and devices with small blocks */
    {32, 64, 4, 8, 128, 33, INT32_MAX},
};
