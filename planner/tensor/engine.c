#include "planner/tensor/engine.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

#define MIN_CAPABILITY_MAJOR 8

/* Half of what one mma.sync takes. */
#define MIN_TERMS 8
#define MIN_COLUMNS 4

static bool has_tensor_cores(const portmem_device_info *device) {
    return device->backend == PORTMEM_BACKEND_CUDA &&
           device->capability_major >= MIN_CAPABILITY_MAJOR;
}

static bool takes_type(portmem_dtype type, const pm_request *request) {
    return pm_dtype_is_half(type) ||
           (type == PORTMEM_DTYPE_F32 && request->math & PORTMEM_MATH_ALLOW_TF32);
}

portmem_status pm_tensor_check(portmem_dtype type, const pm_request *request) {
    const portmem_device_info *device = request->device;
    if (device->backend != PORTMEM_BACKEND_CUDA)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the tensor engine needs the CUDA backend, and %s is on OpenCL",
                       device->name);
    if (!has_tensor_cores(device))
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the tensor engine needs compute capability %d.0, and %s has %u.%u",
                       MIN_CAPABILITY_MAJOR, device->name, device->capability_major,
                       device->capability_minor);
    if (type == PORTMEM_DTYPE_F64)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "the tensor engine has no f64");
    if (!takes_type(type, request))
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the tensor engine multiplies f32 as TF32, which math does not allow");
    return PORTMEM_OK;
}

static portmem_engine choose(portmem_dtype type, int64_t terms, int64_t columns,
                             const pm_request *request) {
    bool is_default = request->engine == PORTMEM_ENGINE_AUTO && has_tensor_cores(request->device) &&
                      takes_type(type, request) && terms >= MIN_TERMS && columns >= MIN_COLUMNS;
    return is_default ? PORTMEM_ENGINE_TENSOR : pm_request_engine(request);
}

/* Up to four rows or columns, a product is bound by memory, and simt has a kernel for it. */
portmem_engine pm_tensor_or_usual_for_gemm(const pm_gemm_problem *problem,
                                           const pm_request *request) {
    const gemm_geometry *g = &problem->geometry;
    return choose(problem->type, g->k, pm_min(g->m, g->n) - 1, request);
}

/* Phases that read the same inputs are columns too. */
portmem_engine pm_tensor_or_usual_for_conv_transpose(const pm_conv_problem *problem,
                                                     const pm_request *request) {
    int64_t columns = problem->geometry.out_channels;
    for (const conv_axis *axis = problem->geometry.axes; axis < problem->geometry.axes + AXES;
         axis++)
        if (axis->dilation == 1 && axis->taps % axis->stride == 0)
            columns = pm_saturating_mul(columns, axis->stride);
    return choose(problem->type, problem->geometry.in_channels, columns, request);
}

portmem_engine pm_tensor_or_usual_for_conv(const pm_conv_problem *problem,
                                           const pm_request *request) {
    return choose(problem->type, problem->geometry.in_channels, problem->geometry.out_channels,
                  request);
}
