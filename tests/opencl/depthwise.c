/* The cpu engine's kernel for depthwise, channels-last layers. It takes any filter uncompiled. */
#include "tests/opencl/pose.h"
#include "tests/support/conv_random.h"
#include "tests/support/conv_trial.h"

TestSuite(depthwise, .fini = close_test_context);

static void check_depthwise(portmem_conv_transpose_desc desc, const char *tile, uint64_t seed) {
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    memset(desc.input_strides_elements, 0, sizeof desc.input_strides_elements);
    memset(desc.output_strides_elements, 0, sizeof desc.output_strides_elements);
    check_layer(&desc, PORTMEM_PLAN_OPTIONS(.tile = tile), seed);
}

static void check_random_layers(portmem_dtype type, int64_t least, int64_t most, const char *tile) {
    rng random = {(uint64_t)most};
    for (int64_t i = 0; i < by_scale(3, 40, 200); i++) {
        portmem_conv_transpose_desc desc =
            random_member(&random, random_filter(&random), 0, 1, by_scale(3000, 60000, 60000));
        desc.groups = desc.in_channels = desc.out_channels = rng_between(&random, least, most);
        desc.weight_format = i == 1;
        check_depthwise(in_type(desc, type), tile, (uint64_t)i);
    }
}

Test(depthwise, random_layers_in_chunks_of_channels) {
    pose_as_cpu(16, 32 << 10, 3);
    check_random_layers(PORTMEM_DTYPE_F32, 16, 70, "groups-8x16");
    check_depthwise(LAYER("1x40x2x2x2", 40, .kernel = 7, .stride = 2, .groups = 40), "groups-8x16",
                    1);
    check_depthwise(LAYER("1x24x400", 24, .kernel = 12, .stride = 2, .groups = 24), "groups-8x16",
                    2);
}

Test(depthwise, few_channels_take_a_narrower_vector) {
    pose_as_cpu(16, 32 << 10, 3);
    check_random_layers(PORTMEM_DTYPE_BF16, 4, 7, "groups-8x4");
}
