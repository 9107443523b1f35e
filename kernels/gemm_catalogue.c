#include "kernels/gemm_catalogue.h"

#include "kernels/cpu/gemm_parameters.h"

_Static_assert(sizeof(cpu_gemm_parameters) <= PM_MAX_PARAMETER_BYTES, "parameters fit a step");

extern const char pm_source_gemm_finish[], pm_source_cpu_gemm_blocks[], pm_source_cpu_gemm_vector[];

const pm_program pm_gemm_finish_program = {"gemm_finish", pm_source_gemm_finish, 4,
                                           sizeof(gemm_finish_parameters)};
const pm_program pm_cpu_gemm_blocks_program = {"cpu_gemm_blocks", pm_source_cpu_gemm_blocks, 5,
                                               sizeof(cpu_gemm_parameters)};
const pm_program pm_cpu_gemm_vector_program = {"cpu_gemm_vector", pm_source_cpu_gemm_vector, 5,
                                               sizeof(cpu_gemm_parameters)};
