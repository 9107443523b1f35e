#include "planner/conv_transpose.h"

#include "base/arithmetic.h"
#include "planner/cpu/conv_transpose.h"
#include "planner/simt/conv_transpose.h"
#include "planner/tensor/engine.h"

/* Beyond this many taps, a count of pairs is taken from evenly spaced ones. */
#define MAX_COUNTED_TAPS 1024

static void drop_idle_taps(conv_geometry *geometry, conv_axis *axis) {
    int64_t last_input = (int64_t)(axis->input - 1) * axis->stride;
    int64_t first = pm_max(0, pm_ceil_div(axis->padding - last_input, axis->dilation));
    int64_t last = pm_min(axis->taps - 1,
                          pm_floor_div((int64_t)axis->output - 1 + axis->padding, axis->dilation));
    if (first > last)
        return;
    axis->taps = (i32)(last - first + 1);
    axis->padding -= (i32)(first * axis->dilation);
    geometry->weight_first += first * axis->weight_stride;
}

conv_geometry pm_conv_simplify(const conv_geometry *geometry, bool keep_taps) {
    conv_geometry simple = *geometry;
    for (int a = 0; a < AXES; a++) {
        conv_axis *axis = &simple.axes[a];
        if (!keep_taps)
            drop_idle_taps(&simple, axis);
        if (axis->input == 1)
            axis->stride = axis->output;
    }
    return simple;
}

double pm_conv_axis_pairs(const conv_axis *axis) {
    int64_t step = pm_ceil_div(axis->taps, MAX_COUNTED_TAPS);
    double pairs = 0;
    for (int64_t tap = 0; tap < axis->taps; tap += step) {
        int64_t origin = axis->padding - tap * axis->dilation;
        int64_t first = pm_max(0, pm_ceil_div(origin, axis->stride));
        int64_t end = pm_min(axis->input, pm_ceil_div(origin + axis->output, axis->stride));
        pairs += (double)(pm_max(0, end - first) * pm_min(step, axis->taps - tap));
    }
    return pairs;
}

double pm_conv_multiply_adds(const conv_geometry *geometry) {
    double count =
        (double)geometry->batch * geometry->groups * geometry->in_channels * geometry->out_channels;
    for (int a = 0; a < AXES; a++)
        count *= pm_conv_axis_pairs(&geometry->axes[a]);
    return count;
}

portmem_status pm_plan_conv_transpose(const pm_conv_problem *problem, const pm_request *request,
                                      pm_candidates *candidates) {
    portmem_engine engine = pm_tensor_or_usual_for_conv_transpose(problem, request);
    candidates->count = 0;
    switch (engine) {
    case PORTMEM_ENGINE_CPU:
        PM_TRY(pm_cpu_plan_conv_transpose(problem, request, candidates));
        break;
    case PORTMEM_ENGINE_SIMT:
        pm_simt_plan_conv_transpose(problem, request, candidates);
        break;
    case PORTMEM_ENGINE_TENSOR:
        PM_TRY(pm_tensor_plan_conv_transpose(problem, request, candidates));
        break;
    default:
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "the %s engine has no transposed convolution",
                       portmem_engine_name(engine));
    }
    return pm_candidates_require(candidates, engine, request->device);
}
