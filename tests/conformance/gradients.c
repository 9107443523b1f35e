/* The gradients for a transposed convolution's weights and bias. */
#include "tests/support/fixture.h"
#include "tests/support/gradient_trial.h"

#include <math.h>
#include <stdlib.h>

TestSuite(gradients, .fini = close_test_context);

static void check_random_families(uint64_t part) {
    for (uint64_t i = 0; i < (uint64_t)by_scale(1, 4, 12); i++)
        check_random_gradients(check_gradients, PORTMEM_DTYPE_F32, 3 * i + part,
                               by_scale(4, 20, 50), by_scale(60000, 1500000, 6000000));
}

Test(gradients, random_with_workspace) {
    check_random_families(0);
}

Test(gradients, random_without_workspace) {
    check_random_families(1);
}

Test(gradients, random_in_other_types) {
    for (portmem_dtype type = first_other_type(); type <= PORTMEM_DTYPE_BF16; type++)
        for (int64_t i = 0; i < by_scale(1, 1, 2); i++)
            check_random_gradients(check_gradients, type, (uint64_t)(7 * (int64_t)type + 3 * i),
                                   by_scale(2, 20, 30), by_scale(60000, 1000000, 3000000));
}

static void check_tiles(const char *small_shape, const char *shape, int64_t out_channels,
                        uniform_geometry geometry) {
    portmem_conv_transpose_desc desc =
        uniform_layer(by_scale(1, 0, 0) ? small_shape : shape, out_channels, geometry);
    check_every_gradients_candidate(&desc, test_plan_options());
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    check_every_gradients_candidate(&desc, test_plan_options());
}

Test(gradients, every_tile_of_a_thick_layer) {
    check_tiles("1x70x2x5", "2x70x3x5x19", by_scale(5, 37, 37),
                (uniform_geometry){.kernel = 3, .stride = 2, .padding = 1, .output_padding = 1});
}

Test(gradients, every_tile_of_a_thin_layer_on_a_large_grid) {
    check_tiles("2x3x9x40", "3x5x9x20x67", 2,
                (uniform_geometry){.kernel = 2, .stride = 2, .padding = 1});
}

Test(gradients, every_tile_of_a_depthwise_layer) {
    check_tiles("1x21x19", "3x21x700", 21,
                (uniform_geometry){.kernel = 12, .stride = 2, .padding = 3, .groups = 21});
}

Test(gradients, filters_and_strides_too_wide_for_a_tile) {
    portmem_conv_transpose_desc desc = LAYER("1x2x3x4", 2, .kernel = 3, .stride = 2);
    desc.dilation[0] = by_scale(9, 150, 700);
    desc.stride[1] = by_scale(90, 900, 900);
    check_gradients(&desc, test_plan_options_within(0), 1);
    desc = LAYER("1x2x40", 2, .kernel = by_scale(150, 3000, 30000), .padding = 7);
    check_gradients(&desc, test_plan_options(), 2);
}

Test(gradients, taps_that_reach_no_output_get_zero) {
    portmem_conv_transpose_desc desc =
        LAYER("7x9x1x1x1", 5, .kernel = 4, .stride = 2, .padding = 1);
    check_gradients(&desc, test_plan_options(), 1);
    check_gradients(&desc, test_plan_options_within(0), 2);
}

static portmem_conv_transpose_desc thin_layer(const char *shape) {
    return LAYER(shape, 2, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1);
}

static void run_once(gradient_trial *t, int asked, portmem_plan_options options) {
    portmem_conv_transpose_gradients_args args = gradient_trial_upload(t, asked);
    assert_ok(portmem_conv_transpose_gradients(test_queue(), &t->desc, &options, &args));
    gradient_trial_verify(t, asked, "one call");
}

Test(gradients, either_result_alone_has_the_same_bits) {
    portmem_conv_transpose_desc desc = thin_layer(by_scale(1, 0, 0) ? "2x3x9x20" : "3x3x90x200");
    gradient_trial t = gradient_trial_create(&desc, 1);
    float weight[3 * 2 * 3 * 3], bias[2];
    for (int mode = 0; mode <= ASK_ACCUMULATE; mode += ASK_ACCUMULATE) {
        run_once(&t, ASK_BOTH | mode, test_plan_options());
        memcpy(weight, t.weight.host, sizeof weight);
        memcpy(bias, t.bias_gradient.host, sizeof bias);
        run_once(&t, ASK_WEIGHT | mode, test_plan_options());
        cr_expect_arr_eq(t.weight.host, weight, sizeof weight);
        run_once(&t, ASK_BIAS | mode, test_plan_options());
        cr_expect_arr_eq(t.bias_gradient.host, bias, sizeof bias);
    }
    gradient_trial_destroy(&t);
}

/* tensorflow#13643 */
Test(gradients, an_empty_batch_gives_zeros_or_adds_nothing) {
    portmem_conv_transpose_desc desc = thin_layer("0x3x9x20");
    check_gradients(&desc, test_plan_options(), 1);
    check_gradients(&desc, test_plan_options(), 2);
}

Test(gradients, the_gradient_of_a_sum_is_one_repeated_element) {
    portmem_conv_transpose_desc desc = thin_layer("2x3x9x20");
    desc.output_layout = PORTMEM_LAYOUT_STRIDED;
    gradient_trial t = gradient_trial_create(&desc, 1);
    for (int64_t i = 0; i < elements_of(t.reference.output_shape); i++)
        t.gradient[i] = 1;
    run_once(&t, ASK_BOTH, test_plan_options());
    gradient_trial_destroy(&t);
}

Test(gradients, a_nan_reaches_only_the_taps_that_meet_it) {
    portmem_conv_transpose_desc desc = thin_layer("2x3x9x20");
    gradient_trial t = gradient_trial_create(&desc, 1);
    t.gradient[0] = NAN;
    run_once(&t, ASK_BOTH, test_plan_options());
    gradient_trial_destroy(&t);
}

/* One plain f32 sum of a million positive terms is off by 2e-4. */
Test(gradients, long_sums_of_positive_terms_keep_their_accuracy) {
    portmem_conv_transpose_desc desc = LAYER("4x1x1", 1, .kernel = 2, .stride = 1);
    desc.input_size[0] = by_scale(1000, 250000, 2500000);
    gradient_trial t = gradient_trial_create(&desc, 1);
    for (int64_t i = 0; i < elements_of(t.reference.input_shape); i++)
        t.reference.input[i] = fabsf(t.reference.input[i]);
    for (int64_t i = 0; i < elements_of(t.reference.output_shape); i++)
        t.gradient[i] = fabs(t.gradient[i]);
    run_once(&t, ASK_BOTH, test_plan_options());
    run_once(&t, ASK_BOTH, test_plan_options_within(0));
    gradient_trial_destroy(&t);
}

Test(gradients, a_run_borrows_exactly_the_reported_workspace_and_repeats_its_bits) {
    portmem_conv_transpose_desc desc = thin_layer(by_scale(1, 0, 0) ? "2x3x9x20" : "3x3x90x200");
    portmem_plan_options options = test_plan_options();
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_gradients_plan(test_context(), &desc, &options, &plan));
    gradient_trial t = gradient_trial_create(&desc, 1);
    uint64_t tensors = test_pool_stats().live_bytes;
    int compiled = compiled_kernels();
    float first[3 * 2 * 3 * 3];
    for (int run = 0; run < 2; run++) {
        portmem_conv_transpose_gradients_args args = gradient_trial_upload(&t, ASK_BOTH);
        assert_ok(portmem_conv_transpose_gradients_run(plan, test_queue(), &args));
        gradient_trial_verify(&t, ASK_BOTH, "borrowed workspace");
        if (run == 0)
            memcpy(first, t.weight.host, sizeof first);
    }
    cr_expect_arr_eq(t.weight.host, first, sizeof first);
    cr_expect_eq(test_pool_stats().peak_live_bytes, tensors + info_of(plan).workspace_bytes);
    cr_expect_eq(compiled_kernels(), compiled, "a run compiles nothing");
    gradient_trial_destroy(&t);
    portmem_plan_destroy(plan);
}

Test(gradients, bad_arguments_are_refused_and_nothing_is_written) {
    portmem_conv_transpose_desc desc = thin_layer("2x3x9x20");
    portmem_plan_options options = test_plan_options();
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_gradients_plan(test_context(), &desc, &options, &plan));
    gradient_trial t = gradient_trial_create(&desc, 1);
    portmem_conv_transpose_gradients_args good = gradient_trial_upload(&t, ASK_BOTH), bad[6];
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = good;
    bad[0].accumulate = 2;
    bad[1].weight_gradient = bad[1].bias_gradient = (portmem_operand){0};
    bad[2].input = (portmem_operand){0};
    bad[3].weight_gradient = good.input;
    bad[4].bias_gradient = good.output_gradient;
    bad[5].bias_gradient = good.weight_gradient;
    static const char *const words[] = {"accumulate is 2",
                                        "neither",
                                        "input has no buffer",
                                        "weight_gradient overlaps input",
                                        "bias_gradient overlaps output_gradient",
                                        "weight_gradient overlaps bias_gradient"};
    for (size_t i = 0; i < COUNT(bad); i++)
        expect_refusal(portmem_conv_transpose_gradients_run(plan, test_queue(), &bad[i]),
                       PORTMEM_ERROR_INVALID_ARGUMENT, words[i]);
    gradient_trial_verify(&t, 0, "refused");
    gradient_trial_destroy(&t);
    portmem_plan_destroy(plan);
}
