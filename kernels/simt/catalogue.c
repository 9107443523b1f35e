#include "kernels/simt/catalogue.h"

#include "kernels/simt/patch_parameters.h"

_Static_assert(sizeof(simt_conv) <= PM_MAX_PARAMETER_BYTES, "the parameters must fit a step");
_Static_assert(sizeof(simt_patches) <= PM_MAX_PARAMETER_BYTES, "and so must these");

extern const char pm_source_simt_conv_tiled[], pm_source_simt_conv_direct[],
    pm_source_simt_pack_weights[], pm_source_simt_reduce_slices[], pm_source_simt_patches_tiled[],
    pm_source_simt_patches_conv[], pm_source_simt_patches_gradient[];

const pm_program pm_simt_conv_tiled = {"simt_conv_tiled", pm_source_simt_conv_tiled, 4,
                                       sizeof(simt_conv)};
const pm_program pm_simt_conv_direct = {"simt_conv_direct", pm_source_simt_conv_direct, 4,
                                        sizeof(simt_conv)};
const pm_program pm_simt_pack_weights = {"simt_pack_weights", pm_source_simt_pack_weights, 2,
                                         sizeof(simt_pack)};
const pm_program pm_simt_reduce_slices = {"simt_reduce_slices", pm_source_simt_reduce_slices, 3,
                                          sizeof(simt_reduce)};

const pm_program pm_simt_patches_tiled = {"simt_patches_tiled", pm_source_simt_patches_tiled, 4,
                                          sizeof(simt_patches)};
const pm_program pm_simt_patches_conv = {"simt_patches_conv", pm_source_simt_patches_conv, 4,
                                         sizeof(simt_patches)};
const pm_program pm_simt_patches_gradient = {
    "simt_patches_gradient", pm_source_simt_patches_gradient, 4, sizeof(simt_patches)};

/* Few, so that the sizes of one layer share few kernels. None has more rows than threads. */
const pm_simt_tile pm_simt_tiles[PM_SIMT_TILE_COUNT] = {
    {128, 128, 8, 16, 255, 0, 97, INT32_MAX}, /* thick layers */
    {128, 64, 8, 8, 168, 0, 33, INT32_MAX},   /* middling ones */
    {128, 32, 4, 8, 128, 255, 1, 96},         /* thin ones */
    {64, 64, 8, 8, 168, 0, 33, INT32_MAX},    /* small grids, and devices with small blocks */
    {32, 64, 4, 8, 128, 255, 33, INT32_MAX},
};

const pm_simt_tile pm_simt_patch_tiles[PM_SIMT_PATCH_TILE_COUNT] = {
    {128, 128, 8, 16, 255, 0, 97, INT32_MAX}, /* thick layers */
    {128, 64, 8, 8, 168, 0, 33, INT32_MAX},   /* middling ones */
    {128, 32, 4, 8, 128, 200, 17, 96},        /* thin ones */
    {64, 16, 4, 4, 128, 200, 5, 16},          /* thinner still */
    {64, 64, 8, 8, 200, 0, 33, INT32_MAX},    /* few rows, and devices with small blocks */
    {32, 64, 4, 8, 128, 200, 33, INT32_MAX},  /* fewer still */
    {64, 32, 4, 8, 128, 200, 17, 32},
};
