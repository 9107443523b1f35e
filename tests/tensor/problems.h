/* The operators of a layer, planned for the tensor engine. */
#ifndef PM_TESTS_TENSOR_PROBLEMS_H
#define PM_TESTS_TENSOR_PROBLEMS_H

#include "api/ops/conv_description.h"
#include "tests/simt/problems.h"

#define OPERATORS 3
extern const char *const operator_names[OPERATORS];

/* The layer in one type and layout. */
portmem_conv_transpose_desc in_form(portmem_conv_transpose_desc desc, portmem_dtype type,
                                    portmem_layout layout);

/* With TF32 allowed. */
pm_request tensor_request(const portmem_device_info *device, uint64_t workspace_limit_bytes);

/* The next call overwrites the result. NULL if the planner refuses. A strided convolution is the
 * layer's input gradient. */
const pm_candidates *plan_operator(pm_conv_kind kind, const portmem_conv_transpose_desc *desc,
                                   const pm_request *request);
const pm_candidates *plan_product(const portmem_gemm_desc *desc, const pm_request *request);

#endif
