/* The cpu engine's kernels that read their input where it lies. They take any filter uncompiled. */
#include "tests/opencl/pose.h"
#include "tests/support/conv_random.h"
#include "tests/support/gradient_trial.h"

TestSuite(unstaged, .fini = close_test_context);

/* What runs on one variant of the kernel. The channels are a group's. */
typedef struct variant {
    const char *tile;
    int64_t in_channels, out_channels;
    portmem_dtype type;
} variant;

/* Packed, or a slice of a wider buffer. A width of stride 1 counts as channels-first. */
static bool is_channels_last(portmem_layout layout, const int64_t *strides, int rank) {
    return layout == PORTMEM_LAYOUT_CHANNELS_LAST ||
           (layout == PORTMEM_LAYOUT_STRIDED && strides[1] == 1 && strides[1 + rank] > 1);
}

/* A `conv` is tried as the input's gradient of a `conv_transpose`, whose two sides change places.
 * The side with fewer channels keeps any layout, where the kernel allows it. */
static portmem_conv_transpose_desc draw_layer(const variant *v, bool is_conv, rng *random) {
    bool has_free_input = v->in_channels < 4;
    bool has_free_output = !has_free_input && (is_conv || v->out_channels <= 2);
    portmem_conv_transpose_desc desc;
    bool is_last[2];
    do {
        desc = random_member(
            random, random_filter(random), is_conv ? v->out_channels : v->in_channels,
            is_conv ? v->in_channels : v->out_channels, by_scale(60000, 2000000, 6000000));
        is_last[is_conv] =
            is_channels_last(desc.input_layout, desc.input_strides_elements, desc.spatial_rank);
        is_last[!is_conv] =
            is_channels_last(desc.output_layout, desc.output_strides_elements, desc.spatial_rank);
    } while (!(is_last[0] || has_free_input) || !(is_last[1] || has_free_output));
    return in_type(desc, v->type);
}

static void check_variant(variant v) {
    rng random = {(uint64_t)v.in_channels};
    for (int64_t i = 0; i < by_scale(2, 40, 200); i++) {
        bool is_conv = i % 2;
        portmem_conv_transpose_desc desc = draw_layer(&v, is_conv, &random);
        desc.weight_format = i % 3 == 0;
        (is_conv ? check_strided : check_layer)(&desc, PORTMEM_PLAN_OPTIONS(.tile = v.tile),
                                                (uint64_t)i);
    }
}

Test(unstaged, thick_layers) {
    pose_as_cpu(8, 32 << 10, 3);
    check_variant((variant){"unstaged-6x16", 16, 32, PORTMEM_DTYPE_F32});
    check_variant((variant){"unstaged-6x16", 24, 29, PORTMEM_DTYPE_F32});
}

Test(unstaged, bf16_in_pairs_that_are_widened) {
    pose_as_cpu(8, 32 << 10, 3);
    pose_as_zen_4();
    check_variant((variant){"unstaged-6x16", 16, 32, PORTMEM_DTYPE_BF16});
    check_variant((variant){"unstaged-6x16", 32, 13, PORTMEM_DTYPE_BF16});
}

Test(unstaged, few_input_channels_in_any_layout) {
    pose_as_cpu(16, 16 << 10, 1);
    check_variant((variant){"unstaged-8x24", 3, 22, PORTMEM_DTYPE_F64});
}

Test(unstaged, few_output_channels_in_any_layout) {
    pose_as_cpu(8, 16 << 10, 2);
    check_variant((variant){"dots-6x2", 8, 2, PORTMEM_DTYPE_F32});
}

Test(unstaged, k_is_cut_within_a_tap) {
    pose_as_cpu(8, 16 << 10, 2);
    portmem_plan_options options = PORTMEM_PLAN_OPTIONS(.tile = "unstaged-6x16");
    int64_t channels = 1096, kernel = by_scale(2, 3, 3);
    portmem_conv_transpose_desc layers[] = {
        LAYER("1x1096x2x3", 16, .kernel = kernel, .stride = 2, .padding = 1),
        LAYER("1x16x2x3", channels, .kernel = kernel, .stride = 2, .padding = 1)};
    for (size_t i = 0; i < COUNT(layers); i++) {
        layers[i].input_layout = layers[i].output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
        (i ? check_strided : check_layer)(&layers[i], options, i);
    }
}

Test(unstaged, one_tap_between_channels_first_tensors) {
    pose_as_cpu(8, 16 << 10, 2);
    static const char *const shapes[] = {"2x11x3x7", "1x11x9", "3x11x2x4x8", "1x11x1x301"};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        portmem_conv_transpose_desc desc = LAYER(shapes[i], 1 + 6 * (int64_t)i, .kernel = 1);
        desc.activation = i % 2 == 1;
        check_strided(&desc, PORTMEM_PLAN_OPTIONS(.tile = "pointwise-16x6"), i);
    }
    portmem_conv_transpose_desc thin =
        in_type(LAYER("2x3x5x11", 5, .kernel = 1), PORTMEM_DTYPE_BF16);
    thin.weight_format = PORTMEM_WEIGHTS_PREPARED;
    check_strided(&thin, PORTMEM_PLAN_OPTIONS(.tile = "pointwise-24x3"), 1);
}
