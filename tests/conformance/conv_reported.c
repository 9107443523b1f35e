/* Inputs that broke other libraries. Each names the public report that it comes from. */
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <stdlib.h>

TestSuite(conv_reported, .fini = close_test_context);

static void plan_and_check(conv_trial *t) {
    portmem_plan_options options = test_plan_options();
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &t->desc, &options, &plan));
    conv_trial_run(t, plan);
    portmem_plan_destroy(plan);
}

/* mlx#3082 */
Test(conv_reported, a_thousand_phases_are_not_a_thousand_kernels) {
    portmem_conv_transpose_desc desc = LAYER("1x1x1", 1, .kernel = 4096, .stride = 1024);
    desc.input_size[0] = by_scale(5, 300, 5158);
    check_layer(&desc, test_plan_options_within(4 << 20), 1);
    cr_expect_leq(compiled_kernels(), 3);
}

/* tvm#19524, pytorch#31690 */
Test(conv_reported, output_padding_takes_no_slower_path) {
    portmem_conv_transpose_desc desc = LAYER("1x16x7x7", 3, .kernel = 3, .stride = 2, .padding = 1);
    portmem_plan_options options = test_plan_options();
    portmem_plan *without, *with;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &without));
    desc.output_padding[0] = desc.output_padding[1] = 1;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &with));
    portmem_plan_info a = info_of(without), b = info_of(with);
    cr_expect_str_eq(a.tile, b.tile);
    cr_expect_eq(a.blocks, b.blocks);
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    assert_ok(portmem_conv_transpose_get_sizes(&desc, &sizes));
    cr_expect(sizes.output_size[0] == 14 && sizes.output_size[1] == 14);
    check_layer(&desc, options, 1);
    portmem_plan_destroy(without);
    portmem_plan_destroy(with);
}

/* onnxruntime#14208 */
Test(conv_reported, output_padding_may_reach_the_dilation) {
    portmem_conv_transpose_desc desc =
        LAYER("1x2x8x9", 2, .kernel = 2, .padding = 3, .dilation = 2, .output_padding = 1);
    check_layer(&desc, test_plan_options(), 1);
}

static portmem_status plan_only(portmem_conv_transpose_desc desc) {
    portmem_plan_options options = test_plan_options();
    portmem_plan *plan;
    portmem_status status = portmem_conv_transpose_plan(test_context(), &desc, &options, &plan);
    portmem_plan_destroy(plan);
    return status;
}

/* pytorch#169236, #964, #88647, #92791 */
Test(conv_reported, impossible_geometries_are_named) {
    portmem_status invalid = PORTMEM_ERROR_INVALID_ARGUMENT;
    expect_refusal(plan_only(LAYER("1x1x4x4x4", 1, .kernel = 3, .output_padding = 1)), invalid,
                   "output_padding[0] is 1, but must be smaller than the stride (1)");
    expect_refusal(plan_only(LAYER("1x1x4x4x4", 1, .kernel = 3, .output_padding = -1)), invalid,
                   "output_padding[0] is -1");
    expect_refusal(plan_only(LAYER("1x1x2x2", 1, .kernel = 2, .stride = 2, .padding = 2)), invalid,
                   "size along axis 0 would be 0");
    expect_refusal(plan_only(LAYER("1x4x2x2", 6, .kernel = 2, .groups = 3)), invalid,
                   "divisible by groups (3)");
}

/* tensorflow#13643 */
Test(conv_reported, an_empty_batch_succeeds) {
    portmem_conv_transpose_desc desc = LAYER("0x4x8x8", 3, .kernel = 4, .stride = 2, .padding = 1);
    check_layer(&desc, test_plan_options(), 1);
}

/* ggml#1448, onnx-coreml#353 */
Test(conv_reported, every_sample_and_group_is_its_own) {
    portmem_conv_transpose_desc desc = LAYER("5x4x8x8", 4, .kernel = 3, .stride = 2, .padding = 1,
                                             .output_padding = 1, .groups = 2);
    check_layer(&desc, test_plan_options(), 1);
}

/* TensorRT#1744 */
Test(conv_reported, padding_may_differ_by_side) {
    portmem_conv_transpose_desc desc = LAYER("1x4x3x5x6", 3, .kernel = 3, .stride = 2);
    desc.padding_begin[1] = desc.padding_begin[2] = 1;
    check_layer(&desc, test_plan_options(), 1);
}

/* openvino#7958 */
Test(conv_reported, gaps_between_taps_hold_the_bias) {
    portmem_conv_transpose_desc desc = LAYER("1x4x3x5x6", 3, .kernel = 1, .stride = 2);
    conv_trial t = conv_trial_create(&desc, true, 1);
    plan_and_check(&t);
    cr_expect_eq(t.output.host[1], t.reference.bias[0]);
    conv_trial_destroy(&t);
}

/* pytorch#137970 */
Test(conv_reported, a_run_repeats_bit_for_bit) {
    portmem_conv_transpose_desc desc = LAYER(by_scale(1, 0, 0) ? "1x8x2x3x10" : "1x32x32x32x10", 16,
                                             .kernel = 4, .stride = 2, .padding = 1);
    conv_trial t = conv_trial_create(&desc, true, 1);
    size_t bytes = (size_t)t.output.count * sizeof(float);
    char *first = test_calloc((int64_t)bytes, 1);
    plan_and_check(&t);
    memcpy(first, t.output.host, bytes);
    plan_and_check(&t);
    cr_expect(memcmp(first, (const char *)t.output.host, bytes) == 0);
    free(first);
    conv_trial_destroy(&t);
}

/* pytorch#165744 */
Test(conv_reported, a_nan_reaches_only_its_own_outputs) {
    for (int64_t out_channels = 3; out_channels <= 70; out_channels += 67) {
        portmem_conv_transpose_desc desc = LAYER("2x3x3x5", out_channels, .kernel = 3, .stride = 2,
                                                 .padding = 1, .output_padding = 1);
        desc.activation = PORTMEM_ACTIVATION_RELU;
        conv_trial t = conv_trial_create(&desc, true, 1);
        t.reference.input[9] = NAN; /* the end of a row */
        plan_and_check(&t);
        int64_t spoiled = 0;
        for (int64_t i = 0; i < t.output.count; i++)
            spoiled += isnan(t.output.host[i]) != 0;
        cr_expect_eq(spoiled, 9 * out_channels);
        conv_trial_destroy(&t);
    }
}

/* After oneDNN#5041. In one plain f32 sum, the later of these terms would lose most of their bits.
 */
Test(conv_reported, a_long_sum_of_positive_terms_stays_accurate) {
    portmem_conv_transpose_desc desc = LAYER("1x1x3", 1, .kernel = 4, .stride = 2, .padding = 1);
    desc.in_channels = by_scale(3000, 500000, 500000);
    conv_trial t = conv_trial_create(&desc, false, 1);
    for (int64_t i = 0; i < t.input.count; i++)
        t.reference.input[i] = fabsf(t.reference.input[i]);
    for (int64_t i = 0; i < t.weight.count; i++)
        t.reference.weight[i] = fabsf(t.reference.weight[i]);
    plan_and_check(&t);
    conv_trial_destroy(&t);
}
