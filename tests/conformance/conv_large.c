/* Layers too large for the whole reference, and views too large for 32 bits (pytorch#32866). */
#include "tests/support/conv_far_views.h"
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#define SAMPLES 3000

TestSuite(conv_large, .fini = close_test_context);

static portmem_operand upload(const float *values, uint64_t bytes) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(test_queue(), bytes, "test", &operand.buffer));
    if (values)
        assert_ok(portmem_buffer_write(test_queue(), operand, values, bytes));
    return operand;
}

static void check_samples(const conv_reference *r, portmem_operand output) {
    static float actual[SAMPLES];
    static exact_sum expected[SAMPLES];
    int64_t count = elements_of(r->output_shape);
    rng random = {1};
    for (int i = 0; i < SAMPLES; i++) {
        int64_t index = i < 100   ? i
                        : i < 200 ? count - 200 + i
                                  : rng_between(&random, 0, count - 1);
        output.offset_bytes = (uint64_t)index * sizeof(float);
        assert_ok(portmem_buffer_read(test_queue(), &actual[i], output, sizeof(float)));
        expected[i] = conv_reference_sample(r, index);
    }
    assert_close(actual, expected, SAMPLES, "sampled outputs");
}

static void check_large_layer(const char *shape, int64_t out_channels) {
    portmem_conv_transpose_desc desc =
        LAYER(shape, out_channels, .kernel = 5, .stride = 2, .padding = 2, .output_padding = 1);
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    assert_ok(portmem_conv_transpose_get_sizes(&desc, &sizes));
    conv_reference r = conv_reference_create(&desc, true, 1);
    portmem_conv_transpose_args args = PORTMEM_CONV_TRANSPOSE_ARGS();
    args.input = upload(r.input, sizes.input_bytes);
    args.weight = upload(r.weight, sizes.weight_bytes);
    args.bias = upload(r.bias, sizes.bias_bytes);
    args.output = upload(NULL, sizes.output_bytes);
    uint64_t tensors = test_pool_stats().live_bytes;
    portmem_plan_options options = test_plan_options();
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &args));
    check_samples(&r, args.output);
    cr_expect_leq(test_pool_stats().peak_live_bytes, tensors + (16 << 20));
    cr_expect_leq(test_pool_stats().peak_reserved_bytes, tensors + (64 << 20));
    conv_reference_destroy(&r);
}

Test(conv_large, the_reference_layer_needs_a_few_mib_beyond_its_tensors) {
    static const char *const shapes[] = {"1x4x1x2x5", "1x128x4x9x100", "1x128x8x270x480"};
    check_large_layer(shapes[by_scale(0, 1, 2)], 64);
}

Test(conv_large, a_layer_that_widens_its_channels) {
    static const char *const shapes[] = {"1x2x1x2x5", "1x64x3x11x43", "1x64x8x128x172"};
    check_large_layer(shapes[by_scale(0, 1, 2)], 128);
}

/* Past 2^32 bytes if the device allows; the smallest scale keeps to what an emulator can fill. */
Test(conv_large, views_that_span_a_huge_buffer) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    assert_ok(portmem_context_get_device(test_context(), &device));
    uint64_t bytes = (uint64_t)by_scale(16, 2200, 4400) << 20;
    if (bytes > device.max_allocation_bytes || bytes > test_pool_stats().budget_bytes)
        cr_skip_test("%s cannot allocate %lu bytes", device.name, bytes);
    check_far_views(upload(NULL, bytes).buffer);
}
