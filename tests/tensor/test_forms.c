/* Each way in which an operand is staged, a tap is walked and an output is stored. The conformance
 * table seldom has the whole, aligned chunks that cp.async takes. Trials with a seed of 2 modulo 3
 * have misaligned operands, and take the same kernels through their other branches. */
#include "tests/support/gemm_trial.h"
#include "tests/support/gradient_trial.h"

#include <math.h>

#define BF16 PORTMEM_DTYPE_BF16
#define F16 PORTMEM_DTYPE_F16
#define TF32 PORTMEM_DTYPE_F32
#define FIRST PORTMEM_LAYOUT_CHANNELS_FIRST
#define LAST PORTMEM_LAYOUT_CHANNELS_LAST

#define IS_LARGE by_scale(0, 0, 1)

TestSuite(forms, .fini = close_test_context);

static const portmem_dtype types[] = {BF16, F16, TF32};

static portmem_plan_options tensor_options(void) {
    return PORTMEM_PLAN_OPTIONS(.engine = PORTMEM_ENGINE_TENSOR, .math = PORTMEM_MATH_ALLOW_TF32);
}

/* Capability 7.5 runs every form in the only type that it has. */
static portmem_dtype on_this_card(portmem_dtype type) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    assert_ok(portmem_context_get_device(test_context(), &device));
    return device.capability_major >= 8 ? type : F16;
}

static void check_in(layer_check *check, portmem_conv_transpose_desc desc, portmem_dtype type,
                     portmem_layout layout, portmem_plan_options options) {
    desc = in_type(desc, on_this_card(type));
    desc.input_layout = desc.output_layout = layout;
    static const uint64_t seeds[] = {1, 2, 5};
    for (size_t i = 0; i < COUNT(seeds); i++) {
        desc.activation = i == 1;
        /* Left to itself, the planner may find a layer too small to pack its weights. */
        if (i == 2 && !options.tile && check != check_gradients)
            desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
        check(&desc, options, seeds[i]);
    }
}

/* The large scale tries every type and layout, with and without a workspace. */
static void check_form(layer_check *check, portmem_conv_transpose_desc desc, portmem_dtype type,
                       portmem_layout layout, const char *tile) {
    portmem_plan_options options = tensor_options();
    options.tile = tile;
    check_in(check, desc, type, layout, options);
    options.tile = NULL;
    for (size_t i = 0; IS_LARGE && i < 4 * COUNT(types); i++) {
        options.workspace_policy = i % 2 ? PORTMEM_WORKSPACE_LIMIT : PORTMEM_WORKSPACE_DEFAULT;
        check_in(check, desc, types[i / 4], (portmem_layout)(i / 2 % 2), options);
    }
}

Test(forms, a_window_of_five_taps_over_two_folds) {
    check_form(
        check_layer,
        LAYER("2x40x2x3x37", 66, .kernel = 5, .stride = 2, .padding = 2, .output_padding = 1), BF16,
        FIRST, "mma-128x128-by-64x64");
}

Test(forms, a_window_over_copied_channels) {
    check_form(check_layer, LAYER("2x24x7x21", 70, .kernel = 3, .stride = 2, .padding = 1), TF32,
               LAST, "mma-256x128-by-64x64");
}

Test(forms, a_thin_window_with_cropped_phases_as_columns) {
    check_form(check_layer, LAYER("2x16x3x4x33", 2, .kernel = 4, .stride = 2, .padding = 1), F16,
               FIRST, NULL);
}

Test(forms, a_pointwise_layer_copies_positions_and_plain_weights) {
    check_form(check_layer, LAYER("3x72x2x6x6", 18, .kernel = 2, .stride = 2), BF16, FIRST,
               "mma-128x128-by-64x32");
}

Test(forms, a_long_stride_as_columns_of_groups) {
    check_form(check_layer,
               LAYER("3x32x45", 12, .kernel = 16, .stride = 8, .padding = 4, .groups = 2), F16,
               LAST, NULL);
}

Test(forms, runs_of_rows_and_folds) {
    check_form(check_layer,
               LAYER("2x16x3x36", 34, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1),
               BF16, FIRST, "mma-128x64-by-64x32");
}

Test(forms, two_threads_share_runs_of_a_whole_sector) {
    check_form(check_layer,
               LAYER("2x16x3x36", 34, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1),
               TF32, FIRST, "mma-128x64-by-64x32");
    check_form(check_layer, LAYER("2x16x3x4x36", 2, .kernel = 4, .stride = 2, .padding = 1), F16,
               LAST, "mma-256x16-by-64x16");
}

Test(forms, neighbouring_threads_trade_their_folds) {
    check_form(check_layer, LAYER("2x16x3x4x9", 8, .kernel = 4, .stride = 2, .padding = 1), BF16,
               LAST, "mma-128x64-by-64x32");
}

Test(forms, a_thin_odd_filter_skips_the_fragments_that_lack_a_tap) {
    portmem_conv_transpose_desc desc =
        LAYER("2x24x9x20x36", 6, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1);
    check_form(check_layer, desc, BF16, FIRST, NULL);
}

Test(forms, a_nan_stays_out_of_the_skipped_fragments) {
    portmem_conv_transpose_desc desc = in_type(
        LAYER("1x24x3x3x4", 6, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1), F16);
    desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
    portmem_plan_options options = tensor_options();
    options.tile = "mma-128x64-by-64x32";
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    cr_expect_eq(info_of(plan).blocks, 1, "all eight phases share a block");
    conv_trial t = conv_trial_create(&desc, true, 1);
    t.reference.input[17] = NAN; /* at no edge */
    conv_trial_run(&t, plan);
    int64_t spoiled = 0;
    for (int64_t i = 0; i < t.output.count; i++)
        spoiled += isnan(guarded_get(&t.output, i)) != 0;
    cr_expect_eq(spoiled, 27 * desc.out_channels);
    conv_trial_destroy(&t);
    portmem_plan_destroy(plan);
}

Test(forms, a_run_stays_within_a_phase_of_an_odd_filter) {
    portmem_conv_transpose_desc desc =
        LAYER("2x32x5x14x17", 32, .kernel = 5, .stride = 2, .padding = 2, .groups = 2);
    check_form(check_layer, desc, F16, LAST, NULL);
}

Test(forms, a_run_goes_on_from_channels_to_phases) {
    check_form(check_layer, LAYER("2x24x3x7", 5, .kernel = 4, .stride = 4), F16, LAST, NULL);
}

Test(forms, the_widest_window_shares_its_padding_with_the_next_row) {
    check_form(check_strided, LAYER("2x20x2x40", 24, .kernel = 9, .padding = 4), BF16, FIRST, NULL);
}

Test(forms, single_points_gather_plain_weights) {
    check_form(check_layer, LAYER("9x20x1x1x1", 24, .kernel = 4, .stride = 2, .padding = 1), TF32,
               FIRST, NULL);
}

Test(forms, a_deep_layer_in_slices) {
    check_form(check_layer, LAYER("1x1000x3x4", 24, .kernel = 3, .stride = 2, .dilation = 3), BF16,
               FIRST, "mma-128x32-by-32x32-split");
}

/* The search for this layer's taps passes 31 bits. */
Test(forms, a_huge_stride_takes_wide_indices) {
    portmem_conv_transpose_desc desc =
        LAYER("3x8x2", 8, .kernel = 3, .stride = 65537, .dilation = 2);
    desc.padding_begin[0] = 65530;
    check_form(check_layer, desc, BF16, FIRST, NULL);
}

Test(forms, a_strided_window_over_two_planes) {
    check_form(check_strided, LAYER("2x70x3x35", 24, .kernel = 5, .stride = 2, .padding = 2), BF16,
               FIRST, "mma-128x64-by-64x32");
}

Test(forms, a_strided_window_over_copied_channels) {
    check_form(check_strided, LAYER("2x20x5x19", 32, .kernel = 4, .stride = 2, .padding = 1), F16,
               LAST, NULL);
}

Test(forms, a_weight_gradient_copies_positions) {
    check_form(check_gradients, LAYER("5x40x4x36", 12, .kernel = 3, .stride = 2, .padding = 1),
               BF16, FIRST, NULL);
}

Test(forms, a_weight_gradient_copies_channels) {
    check_form(check_gradients,
               LAYER("2x48x5x9", 32, .kernel = 4, .stride = 2, .padding = 1, .groups = 2), TF32,
               LAST, NULL);
}

static void check_gemm_form(int64_t m, int64_t n, int64_t k, portmem_dtype type,
                            uint32_t transposes, const char *tile) {
    gemm_case given = GEMM(m, n, k, PORTMEM_GEMM_TYPES(on_this_card(type)),
                           .transpose_a = transposes & 1, .transpose_b = transposes >> 1);
    portmem_plan_options options = tensor_options();
    options.tile = tile;
    check_gemm_case(given, options);
    given.alpha = 0.75, given.beta = -2;
    given.has_bias = given.is_in_place = true;
    given.desc.bias_axis = transposes & 1 ? PORTMEM_BIAS_PER_ROW : PORTMEM_BIAS_PER_COLUMN;
    given.misalignment = 1;
    check_gemm_case(given, options);
}

Test(forms, gemms_copy_their_operands_as_they_lie) {
    check_gemm_form(136, 152, 328, F16, 0, "mma-128x128-by-64x64");
    check_gemm_form(72, 136, 100, TF32, 1, "mma-64x64-by-32x32");
    check_gemm_form(24, 136, 4000, BF16, 3, "mma-32x128-by-32x32-split");
    static const char *const tiles[] = {"mma-256x128-by-64x64", "mma-128x128-by-64x64",
                                        "mma-128x128-by-64x32", "mma-128x64-by-64x32",
                                        "mma-64x64-by-32x32",   "mma-32x128-by-32x32"};
    for (uint32_t i = 0; IS_LARGE && i < 8 * COUNT(tiles); i++)
        check_gemm_form(264, 136, 328, i / 4 % 2 ? TF32 : BF16, i % 4, tiles[i / 8]);
}

/* Tensor cores truncate. In one chain, this would be off by 1e-3. */
Test(forms, a_long_sum_of_positive_terms_keeps_its_accuracy) {
    gemm_case given = GEMM(16, 16, 160000, PORTMEM_GEMM_TYPES(F16));
    given.is_positive = true;
    given.alpha = 0.125;
    portmem_plan_options options = tensor_options();
    options.workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    check_gemm_case(given, options);
}

/* The figures of docs/tensor.md. The trial asserts the bounds. */
Test(forms, errors_of_the_reference_layers_filter) {
    static const char *const names[] = {"bf16", "f16", "TF32"};
    for (size_t i = 0; i < COUNT(types); i++) {
        if (on_this_card(types[i]) != types[i])
            continue;
        portmem_conv_transpose_desc desc = in_type(
            LAYER("1x128x3x4x8", 64, .kernel = 5, .stride = 2, .padding = 2, .output_padding = 1),
            types[i]);
        portmem_plan_options options = tensor_options();
        options.tile = "mma-128x128-by-64x64";
        portmem_plan *plan;
        assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
        conv_trial t = conv_trial_create(&desc, true, 1);
        t.math = options.math;
        conv_trial_run(&t, plan);
        cr_log_info("%s: relative L2 error %.1e", names[i], t.error);
        conv_trial_destroy(&t);
        portmem_plan_destroy(plan);
    }
}
