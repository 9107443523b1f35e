/* Winograd's method on the cpu engine. One kernel serves every filter, so these vary it freely. */
#include "tests/opencl/pose.h"
#include "tests/support/conv_random.h"
#include "tests/support/conv_trial.h"

#include <math.h>

TestSuite(winograd, .fini = close_test_context);

static portmem_plan_options allowing_winograd(void) {
    return PORTMEM_PLAN_OPTIONS(.math = PORTMEM_MATH_ALLOW_WINOGRAD);
}

/* False if no candidate uses the method. */
static bool find_winograd(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                          portmem_plan_info *found) {
    portmem_plan *plan;
    options.flags = PORTMEM_PLAN_DESCRIBE_ONLY;
    assert_ok(portmem_conv_transpose_plan(test_context(), desc, &options, &plan));
    bool is_found = false;
    for (uint32_t i = 0; i < portmem_plan_candidate_count(plan) && !is_found; i++) {
        *found = PORTMEM_PLAN_INFO();
        assert_ok(portmem_plan_get_candidate(plan, i, found));
        is_found = strstr(found->tile, "winograd") != NULL;
    }
    portmem_plan_destroy(plan);
    return is_found;
}

static void run_winograd(conv_trial *t) {
    portmem_plan_options options = allowing_winograd();
    portmem_plan_info info;
    cr_assert(find_winograd(&t->desc, options, &info));
    options.tile = info.tile;
    t->math = options.math;
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &t->desc, &options, &plan));
    conv_trial_run(t, plan);
    portmem_plan_destroy(plan);
}

static void check_winograd(portmem_conv_transpose_desc desc, uint64_t seed) {
    conv_trial t = conv_trial_create(&desc, seed % 4 != 0, seed);
    run_winograd(&t);
    conv_trial_destroy(&t);
}

static void check_random_layers(portmem_dtype type, int64_t outputs) {
    static const axis_filter widths[] = {{3, 2, 1, 0}, {4, 2, 1, 0}, {5, 2, 1, 0}, {3, 1, 1, 0},
                                         {2, 1, 1, 0}, {7, 3, 1, 0}, {8, 4, 1, 0}};
    rng random = {(uint64_t)outputs};
    for (int64_t i = 0; i < by_scale(4, 42, 210); i++) {
        axis_filter width = widths[i % (int64_t)COUNT(widths)];
        width.padding = rng_between(&random, 0, width.kernel - 1);
        check_winograd(
            in_type(random_member(&random, width, 0, outputs, by_scale(40000, 3000000, 6000000)),
                    type),
            (uint64_t)i);
    }
    /* So many channels come in chunks, where local memory is small. */
    check_winograd(in_type(LAYER(by_scale(1, 0, 0) ? "1x40x2x9" : "2x150x3x5x53", outputs,
                                 .kernel = 5, .stride = 2, .padding = 2),
                           type),
                   1);
}

Test(winograd, random_layers) {
    check_random_layers(PORTMEM_DTYPE_F32, by_scale(20, 58, 58));
}

Test(winograd, vectors_of_8_in_f16) {
    pose_as_cpu(8, 32 << 10, 48);
    check_random_layers(PORTMEM_DTYPE_F16, 21);
}

Test(winograd, vectors_of_4_in_bf16) {
    pose_as_cpu(4, 32 << 10, 1);
    check_random_layers(PORTMEM_DTYPE_BF16, 7);
}

static portmem_conv_transpose_desc thick_layer(const char *shape) {
    return LAYER(shape, 58, .kernel = 5, .stride = 2, .padding = 2, .output_padding = 1);
}

Test(winograd, it_needs_permission_and_room) {
    portmem_conv_transpose_desc desc = thick_layer("1x128x8x30x48");
    portmem_plan_options options = allowing_winograd();
    portmem_plan_info info;
    cr_assert(find_winograd(&desc, options, &info));
    cr_expect_gt(info.tile_efficiency, 1);
    cr_expect_not(find_winograd(&desc, PORTMEM_PLAN_OPTIONS(), &(portmem_plan_info){0}));
    options.workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    options.workspace_limit_bytes = info.workspace_bytes - 1;
    cr_expect_not(find_winograd(&desc, options, &info));
    desc = in_type(desc, PORTMEM_DTYPE_F64);
    cr_expect_not(find_winograd(&desc, allowing_winograd(), &info));
}

Test(winograd, prepared_weights_serve_every_extent) {
    const char *const shapes[] = {"1x128x1x1x1", "2x128x2x3x13"};
    portmem_plan_info infos[COUNT(shapes)];
    for (size_t i = 0; i < COUNT(shapes); i++) {
        portmem_conv_transpose_desc desc = thick_layer(shapes[i]);
        desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
        check_winograd(desc, i);
        find_winograd(&desc, allowing_winograd(), &infos[i]);
        cr_expect_str_eq(infos[i].tile, infos[0].tile);
        cr_expect_eq(infos[i].prepared_weight_bytes, infos[0].prepared_weight_bytes);
    }
}

/* Input 11 lies in the windows of the spans 6 to 11 and 12 to 17. */
Test(winograd, a_nan_spreads_over_two_spans_at_most) {
    portmem_conv_transpose_desc desc = thick_layer("1x1x30");
    conv_trial t = conv_trial_create(&desc, true, 1);
    t.reference.input[11] = NAN;
    portmem_plan_options options = allowing_winograd();
    portmem_plan_info info;
    cr_assert(find_winograd(&desc, options, &info));
    options.tile = info.tile;
    portmem_conv_transpose_args args = conv_trial_upload(&t);
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &args));
    guarded_download(&t.output);
    for (int64_t i = 0; i < t.output.count; i++) {
        int64_t x = i % 60;
        bool must = x >= 20 && x <= 24, may = x >= 12 && x < 36;
        cr_assert(isnan(t.output.host[i]) ? may : !must, "output %ld", x);
    }
    conv_trial_destroy(&t);
}
