#include "tests/tensor/problems.h"

#include "api/ops/gemm_description.h"
#include "planner/conv.h"
#include "planner/conv_gradients.h"
#include "tests/support/conv_trial.h"

const char *const operator_names[OPERATORS] = {
    [PM_CONV_TRANSPOSED] = "forward",
    [PM_CONV_STRIDED] = "input gradient",
    [PM_CONV_GRADIENTS] = "weight gradient",
};

static pm_candidates candidates;

portmem_conv_transpose_desc in_form(portmem_conv_transpose_desc desc, portmem_dtype type,
                                    portmem_layout layout) {
    desc.input_layout = desc.output_layout = layout;
    return in_type(desc, type);
}

pm_request tensor_request(const portmem_device_info *device, uint64_t workspace_limit_bytes) {
    return (pm_request){.device = device,
                        .workspace_limit_bytes = workspace_limit_bytes,
                        .engine = PORTMEM_ENGINE_TENSOR,
                        .math = PORTMEM_MATH_ALLOW_TF32};
}

const pm_candidates *plan_operator(pm_conv_kind kind, const portmem_conv_transpose_desc *desc,
                                   const pm_request *request) {
    pm_conv_layer layer;
    portmem_status status;
    if (kind == PM_CONV_TRANSPOSED) {
        assert_ok(pm_conv_layer_read(desc, &layer));
        status = pm_plan_conv_transpose(&layer.problem, request, &candidates);
    } else if (kind == PM_CONV_STRIDED) {
        portmem_conv_desc conv = PORTMEM_CONV_DESC();
        assert_ok(pm_conv_describe_input_gradient(desc, &conv));
        assert_ok(pm_conv_layer_read_strided(&conv, &layer));
        status = pm_plan_conv(&layer.problem, request, &candidates);
    } else {
        assert_ok(pm_conv_layer_read_gradients(desc, &layer));
        status = pm_plan_conv_gradients(&layer.problem, request, &candidates);
    }
    cr_assert(status == PORTMEM_OK || status == PORTMEM_ERROR_UNSUPPORTED);
    return status == PORTMEM_OK ? &candidates : NULL;
}

const pm_candidates *plan_product(const portmem_gemm_desc *desc, const pm_request *request) {
    pm_gemm_product product;
    assert_ok(pm_gemm_product_read(desc, &product));
    return pm_plan_gemm(&product.problem, request, &candidates) == PORTMEM_OK ? &candidates : NULL;
}
