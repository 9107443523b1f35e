/* Plans strided convolutions.
 *
 * The problem and the slots are the transposed convolution's, but the geometry reads the other way:
 * along an axis, output o and tap k read input o * stride + k * dilation - padding, if that is from
 * 0 to input - 1. Plain weights are (groups, out_channels, in_channels, taps), so `filter_stride`
 * lies between neighbouring input channels. */
#ifndef PM_PLANNER_CONV_H
#define PM_PLANNER_CONV_H

#include "planner/conv_transpose.h"

/* Gives at least one candidate, or fails. An empty batch has steps of no blocks. */
portmem_status pm_plan_conv(const pm_conv_problem *problem, const pm_request *request,
                            pm_candidates *candidates);

/* Inputs and outputs change places: a convolution becomes the transposed one with the same weights
 * and the same products, and back. So pm_conv_multiply_adds() counts the result. */
conv_geometry pm_conv_adjoint(const conv_geometry *geometry);

/* A convolution without the taps that meet only padding, on the axes where some tap does not. */
conv_geometry pm_conv_drop_idle_taps(const conv_geometry *geometry);

#endif
