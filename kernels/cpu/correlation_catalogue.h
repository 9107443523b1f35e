/* The cpu engine's kernels for strided convolutions and gradients. */
#ifndef PM_KERNELS_CPU_CORRELATION_CATALOGUE_H
#define PM_KERNELS_CPU_CORRELATION_CATALOGUE_H

#include "kernels/cpu/bias_parameters.h"
#include "kernels/cpu/catalogue.h"

/* Operands: source, factor, bias, result, partial sums. */
extern const pm_program pm_cpu_correlate_program;
/* Operands: plain weights, prepared weights. */
extern const pm_program pm_cpu_correlate_prepare_program;
/* Operands: the output's gradient, the bias's, partial sums. */
extern const pm_program pm_cpu_bias_gradient_program;

#endif
