/* Random geometries, and every tile that the planner offers. */
#include "tests/support/conv_random.h"
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

TestSuite(conv_geometries, .fini = close_test_context);

/* In parts, so that Criterion can spread them over the cores. */
static void check_random_families(uint64_t part) {
    for (uint64_t i = 0; i < (uint64_t)by_scale(2, 3, 8); i++)
        check_random_family(3 * i + part + i % 3 * 24, by_scale(3, 25, 50),
                            by_scale(60000, 3000000, 6000000));
}

Test(conv_geometries, random_with_workspace) {
    check_random_families(0);
}

Test(conv_geometries, random_without_workspace) {
    check_random_families(1);
}

Test(conv_geometries, random_with_prepared_weights) {
    check_random_families(2);
}

static void check_tiles(const char *small_shape, const char *shape, int64_t out_channels,
                        uniform_geometry geometry) {
    portmem_conv_transpose_desc desc =
        uniform_layer(by_scale(1, 0, 0) ? small_shape : shape, out_channels, geometry);
    check_every_candidate(&desc, 1);
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    desc.activation = PORTMEM_ACTIVATION_RELU;
    check_every_candidate(&desc, 2);
}

Test(conv_geometries, every_tile_of_a_thick_layer) {
    check_tiles("1x5x2x9", "2x37x3x5x35", 70,
                (uniform_geometry){.kernel = 3, .stride = 2, .padding = 1, .output_padding = 1});
}

Test(conv_geometries, every_tile_of_a_thin_layer) {
    check_tiles("1x3x2x3x19", "2x19x4x9x67", 3,
                (uniform_geometry){.kernel = 4, .stride = 2, .padding = 1});
}

Test(conv_geometries, every_tile_of_a_small_grid) {
    check_tiles("3x9x2x3", "5x150x3x2x3", 40, (uniform_geometry){.kernel = 2, .stride = 2});
}

Test(conv_geometries, every_tile_of_a_depthwise_layer) {
    check_tiles("2x6x70", "3x6x1500", 6,
                (uniform_geometry){.kernel = 12, .stride = 2, .groups = 6});
}

Test(conv_geometries, single_inputs_whose_taps_lie_mostly_in_the_padding) {
    portmem_conv_transpose_desc desc =
        LAYER("7x9x1x1x1", 20, .kernel = 4, .stride = 2, .padding = 1);
    check_layer(&desc, test_plan_options(), 1);
    desc = LAYER("5x9x1x1", 20, .kernel = 4);
    check_layer(&desc, test_plan_options(), 2);
    desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
    check_layer(&desc, test_plan_options(), 3);
}

Test(conv_geometries, filters_too_wide_for_a_tile) {
    portmem_conv_transpose_desc desc = LAYER("1x2x3x4", 2, .kernel = 3, .stride = 2);
    desc.dilation[0] = by_scale(9, 150, 700);
    desc.dilation[1] = by_scale(90, 900, 900);
    check_layer(&desc, test_plan_options_within(0), 1);
    desc = LAYER("1x2x40", 2, .kernel = by_scale(150, 3000, 30000), .padding = 7);
    check_layer(&desc, test_plan_options(), 2);
}

Test(conv_geometries, long_strides_with_few_channels) {
    portmem_conv_transpose_desc desc = LAYER("2x5x3x19", 2, .kernel = 3, .stride = 2);
    desc.kernel_size[1] = 48;
    desc.stride[1] = 24;
    for (uint64_t seed = 0; seed < 4; seed++) {
        desc.padding_begin[1] = desc.padding_end[1] = 8 * (int64_t)seed;
        desc.input_layout = desc.output_layout = (portmem_layout)(seed % 2);
        desc.weight_format = seed == 2;
        check_layer(&desc, test_plan_options(), seed);
    }
}

/* The filter, the padding and the output each end at another phase. */
Test(conv_geometries, a_long_stride_that_divides_nothing) {
    portmem_conv_transpose_desc desc = LAYER("2x6x9", 4, .kernel = 100, .stride = 43, .groups = 2);
    desc.activation = PORTMEM_ACTIVATION_RELU;
    for (int64_t round = by_scale(3, 0, 0); round < 4; round++) {
        desc.padding_begin[0] = 25 * round;
        desc.padding_end[0] = 5 * round;
        desc.input_layout = desc.output_layout = (portmem_layout)(round % 2);
        desc.weight_format = round == 2;
        check_every_candidate(&desc, (uint64_t)round);
    }
    desc = LAYER("3x5x1", 1, .kernel = 100, .stride = 43, .padding = 3);
    check_layer(&desc, test_plan_options(), 4);
}

Test(conv_geometries, an_input_may_repeat_its_elements) {
    portmem_conv_transpose_desc desc = LAYER("3x4x5x6", 3, .kernel = 4, .stride = 2, .padding = 1);
    desc.input_layout = PORTMEM_LAYOUT_STRIDED;
    memcpy(desc.input_strides_elements, (int64_t[]){0, 5, 1, 0}, 4 * sizeof(int64_t));
    conv_trial t = conv_trial_create(&desc, true, 1);
    for (int64_t i = 0; i < elements_of(t.reference.input_shape); i++)
        t.reference.input[i] = t.reference.input[i / 6 % 20 * 6];
    portmem_conv_transpose_args args = conv_trial_upload(&t);
    portmem_plan_options options = test_plan_options();
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &args));
    conv_trial_verify(&t, "broadcast");
    conv_trial_destroy(&t);
}
