#include "kernels/cpu/correlation_catalogue.h"

extern const char pm_source_cpu_correlate[];
extern const char pm_source_cpu_correlate_prepare[];
extern const char pm_source_cpu_bias_gradient[];

_Static_assert(sizeof(correlation_parameters) <= PM_MAX_PARAMETER_BYTES, "parameters fit a step");

const pm_program pm_cpu_correlate_program = {
    .entry = "cpu_correlate",
    .source = pm_source_cpu_correlate,
    .operand_count = 5,
    .parameter_bytes = sizeof(correlation_parameters),
};

const pm_program pm_cpu_correlate_prepare_program = {
    .entry = "cpu_correlate_prepare",
    .source = pm_source_cpu_correlate_prepare,
    .operand_count = 2,
    .parameter_bytes = sizeof(correlation_parameters),
};

const pm_program pm_cpu_bias_gradient_program = {
    .entry = "cpu_bias_gradient",
    .source = pm_source_cpu_bias_gradient,
    .operand_count = 3,
    .parameter_bytes = sizeof(cpu_bias_parameters),
};
