#include "kernels/tensor/catalogue.h"

#include "kernels/tensor/parameters.h"

_Static_assert(sizeof(tensor_conv_parameters) <= PM_MAX_PARAMETER_BYTES, "parameters fit a step");

extern const char pm_source_tensor_gemm[], pm_source_tensor_conv[],
    pm_source_tensor_weight_gradient[], pm_source_tensor_pack_weights[],
    pm_source_tensor_add_slices[];

const pm_program pm_tensor_gemm = {"tensor_gemm", pm_source_tensor_gemm, 6,
                                   sizeof(tensor_gemm_parameters)};
const pm_program pm_tensor_conv = {"tensor_conv", pm_source_tensor_conv, 5,
                                   sizeof(tensor_conv_parameters)};
const pm_program pm_tensor_weight_gradient = {"tensor_weight_gradient",
                                              pm_source_tensor_weight_gradient, 4,
                                              sizeof(tensor_gradient_parameters)};
const pm_program pm_tensor_pack_weights = {"tensor_pack_weights", pm_source_tensor_pack_weights, 2,
                                           sizeof(tensor_pack_parameters)};
const pm_program pm_tensor_add_slices = {"tensor_add_slices", pm_source_tensor_add_slices, 1,
                                         sizeof(tensor_add_parameters)};

/* Few for each width, so that the sizes of one layer share few kernels. */
const pm_tensor_tile pm_tensor_tiles[PM_TENSOR_TILE_COUNT] = {
    {256, 128, 64, 64, 97, INT64_MAX}, {128, 128, 64, 64, 97, INT64_MAX},
    {128, 128, 64, 32, 97, INT64_MAX}, /* where a thread has no room for 128 sums */
    {128, 64, 64, 32, 33, INT64_MAX},  {64, 64, 32, 32, 17, INT64_MAX}, /* small grids */
    {32, 128, 32, 32, 65, INT64_MAX},                                   /* few rows */
    {128, 32, 32, 32, 17, 32},                                          /* thin layers */
    {256, 16, 64, 16, 0, 16},
};
