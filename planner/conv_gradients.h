/* Plans the gradients for a transposed convolution's weights and bias.
 *
 * The problem is the forward pass's, with the output's gradient in place of the output. Its strides
 * may be 0. With i over the inputs whose output exists, n over the batch, and o over all outputs:
 *
 *     weight[c][m][k] = sum of input[n][c][i] * gradient[n][m][i * stride + k * dilation - padding]
 *     bias[m]         = sum of gradient[n][m][o]
 *
 * Every element of a result is written, also for a tap that reaches no output, and for an empty
 * batch, whose input and gradient are NULL.
 *
 * Only a run knows which results are wanted. The operand of the other is NULL, and a step with that
 * `needed_slot` is left out. Only a run knows whether to accumulate, too: the parameters of every
 * step start with an i32, which it sets to 0 or 1. */
#ifndef PM_PLANNER_CONV_GRADIENTS_H
#define PM_PLANNER_CONV_GRADIENTS_H

#include "planner/conv_transpose.h"

enum {
    PM_SLOT_GRADIENTS_INPUT = PM_SLOT_FIRST_OPERAND,
    PM_SLOT_GRADIENTS_OUTPUT, /* the output's gradient, which is read */
    PM_SLOT_GRADIENTS_WEIGHT,
    PM_SLOT_GRADIENTS_BIAS
};

/* Gives at least one candidate, or fails. */
portmem_status pm_plan_conv_gradients(const pm_conv_problem *problem, const pm_request *request,
                                      pm_candidates *candidates);

#endif
