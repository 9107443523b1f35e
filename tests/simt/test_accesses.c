/* How the kernels touch memory, as the test-only CUDA driver counts it. */
#include "tests/cuda_driver/control.h"
#include "tests/simt/problems.h"

#include <portmem/gradients.h>

#define COUNTED_BLOCKS 2

TestSuite(simt_accesses, .fini = close_test_context);

static portmem_operand allocate(uint64_t bytes) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(test_queue(), bytes, "test", &operand.buffer));
    return operand;
}

/* The accesses of a function: at least one, each of `bytes` unless that is 0. Together they touch
 * at most `most_waste` sectors too many, for each that they need. */
typedef struct access_rule {
    const char *function;
    bool is_shared;
    bool is_store;
    uint32_t bytes;
    double most_waste;
} access_rule;

#define FRAGMENTS                                                                                  \
    { "multiply_stage", .is_shared = true, .bytes = 16 }

/* Ends the counting. No access of any kernel may meet a bank twice. */
static void check_sites(const access_rule *rules, size_t rule_count) {
    assert_ok(portmem_queue_finish(test_queue()));
    const cuda_test_site *sites;
    size_t count = cuda_test_stop_counting(&sites);
    for (const cuda_test_site *site = sites; site < sites + count; site++)
        cr_expect_eq(site->bank_conflicts, 0, "%s", site->where);
    for (const access_rule *rule = rules; rule < rules + rule_count; rule++) {
        uint64_t requests = 0, needed = 0, excess = 0;
        for (const cuda_test_site *site = sites; site < sites + count; site++) {
            if (!strstr(site->where, rule->function) || site->is_shared != rule->is_shared ||
                site->is_store != rule->is_store)
                continue;
            cr_expect(!rule->bytes || site->bytes == rule->bytes, "%u bytes in %s", site->bytes,
                      site->where);
            requests += site->requests;
            needed += site->sectors - site->excess_sectors;
            excess += site->excess_sectors;
        }
        cr_log_info("%s: %lu requests, %lu sectors needed and %lu more", rule->function, requests,
                    needed, excess);
        cr_expect(requests > 0 && (double)excess <= rule->most_waste * (double)needed, "%s",
                  rule->function);
    }
}

#define CHECK_SITES(...)                                                                           \
    check_sites((access_rule[]){__VA_ARGS__}, COUNT(((access_rule[]){__VA_ARGS__})))

/* Starts the counting. */
static void run_pass(layer_pass pass, portmem_conv_transpose_desc desc) {
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    assert_ok(portmem_conv_transpose_get_sizes(&desc, &sizes));
    portmem_operand input = allocate(sizes.input_bytes), weight = allocate(sizes.weight_bytes);
    portmem_operand bias = allocate(sizes.bias_bytes), output = allocate(sizes.output_bytes);
    portmem_plan_options options = PORTMEM_PLAN_OPTIONS(.engine = PORTMEM_ENGINE_SIMT);
    portmem_conv_desc conv = PORTMEM_CONV_DESC();
    assert_ok(portmem_conv_transpose_describe_input_gradient(&desc, &conv));
    cuda_test_start_counting(pass == FORWARD ? COUNTED_BLOCKS : 1);
    if (pass == FORWARD)
        assert_ok(
            portmem_conv_transpose(test_queue(), &desc, &options,
                                   &PORTMEM_CONV_TRANSPOSE_ARGS(.input = input, .weight = weight,
                                                                .bias = bias, .output = output)));
    else if (pass == INPUT_GRADIENT)
        assert_ok(
            portmem_conv(test_queue(), &conv, &options,
                         &PORTMEM_CONV_ARGS(.input = output, .weight = weight, .output = input)));
    else
        assert_ok(portmem_conv_transpose_gradients(
            test_queue(), &desc, &options,
            &PORTMEM_CONV_TRANSPOSE_GRADIENTS_ARGS(.input = input, .output_gradient = output,
                                                   .weight_gradient = weight,
                                                   .bias_gradient = bias)));
}

static portmem_conv_transpose_desc reference_layer(portmem_dtype type) {
    named_layer layers[MAX_LAYERS];
    read_layers(layers);
    return in_type(layers[0].desc, type);
}

Test(simt_accesses, the_reference_layer_meets_no_bank_twice_and_stores_whole_sectors) {
    run_pass(FORWARD, reference_layer(PORTMEM_DTYPE_F32));
    CHECK_SITES(FRAGMENTS, {"store_block", .is_store = true, .bytes = 16});
}

Test(simt_accesses, in_16_bits_it_still_moves_quads) {
    run_pass(FORWARD, reference_layer(PORTMEM_DTYPE_BF16));
    CHECK_SITES(FRAGMENTS, {"fetch_weights", .bytes = 8},
                {"store_block", .is_store = true, .bytes = 8});
}

Test(simt_accesses, a_thin_layer_stores_whole_sectors_in_both_layouts) {
    portmem_conv_transpose_desc desc =
        LAYER("1x16x16x32x64", 8, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1);
    for (portmem_layout layout = 0; layout <= PORTMEM_LAYOUT_CHANNELS_LAST; layout++) {
        desc.input_layout = desc.output_layout = layout;
        run_pass(FORWARD, desc);
        CHECK_SITES({"store_sectors", .is_store = true, .bytes = 16});
    }
}

Test(simt_accesses, rows_of_an_odd_width_are_stored_by_neighbouring_lanes) {
    run_pass(FORWARD, LAYER("1x16x16x32x64", 8, .kernel = 3, .stride = 2, .padding = 1));
    CHECK_SITES({"store_by_lanes", .is_store = true, .bytes = 4, .most_waste = 0.25});
    run_pass(FORWARD, LAYER("32x24x8202", 24, .kernel = 12, .stride = 2, .groups = 24));
    CHECK_SITES({"store_by_lanes", .is_store = true, .bytes = 4, .most_waste = 0.25});
}

/* A thread that loaded a quad of its own position alone would waste half of every sector. */
Test(simt_accesses, channels_last_threads_share_the_sectors_of_their_inputs) {
    portmem_conv_transpose_desc descs[] = {
        LAYER("2x256x20x40x40", 128, .kernel = 2, .stride = 2),
        LAYER("2x32x48x48x48", 2, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1),
    };
    for (size_t i = 0; i < COUNT(descs); i++) {
        descs[i].input_layout = descs[i].output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
        run_pass(FORWARD, descs[i]);
        CHECK_SITES({i == 0 ? "fetch_input_quads" : "load_quad", .bytes = 16});
    }
}

Test(simt_accesses, a_large_gemm_stores_quads) {
    portmem_gemm_desc desc = PORTMEM_GEMM_DESC(.m = 4096, .n = 4096, .k = 4096);
    uint64_t bytes = 4096 * 4096 * sizeof(float);
    portmem_gemm_args args =
        PORTMEM_GEMM_ARGS(.a = allocate(bytes), .b = allocate(bytes), .d = allocate(bytes));
    cuda_test_start_counting(1);
    assert_ok(portmem_gemm(test_queue(), &desc,
                           &PORTMEM_PLAN_OPTIONS(.engine = PORTMEM_ENGINE_SIMT), 1, 0, &args));
    CHECK_SITES(FRAGMENTS, {"store_quads", .is_store = true, .bytes = 16});
}

/* With few enough positions and terms that one block is soon counted. */
static portmem_conv_transpose_desc thick_layer(portmem_layout layout) {
    portmem_conv_transpose_desc desc =
        LAYER("4x256x32x64", 64, .kernel = 4, .stride = 2, .padding = 1);
    desc.input_layout = desc.output_layout = layout;
    return desc;
}

/* At stride 2 a load takes every other element, and the next tap the rest. Padding shifts both. */
#define STRIDED_WASTE 1.5

Test(simt_accesses, a_strided_convolution_reads_weights_and_writes_in_whole_sectors) {
    run_pass(INPUT_GRADIENT, thick_layer(PORTMEM_LAYOUT_CHANNELS_FIRST));
    CHECK_SITES(FRAGMENTS, {"fetch_factors", .bytes = 16},
                {"fetch_images", .most_waste = STRIDED_WASTE},
                {"store_part", .is_store = true, .bytes = 16});
    run_pass(INPUT_GRADIENT, thick_layer(PORTMEM_LAYOUT_CHANNELS_LAST));
    CHECK_SITES(FRAGMENTS, {"fetch_factors", .bytes = 16}, {"fetch_images", .bytes = 16},
                {"store_part", .is_store = true, .bytes = 16});
}

Test(simt_accesses, gradients_read_whole_sectors) {
    run_pass(PARAMETER_GRADIENTS, thick_layer(PORTMEM_LAYOUT_CHANNELS_FIRST));
    CHECK_SITES(FRAGMENTS, {"fetch_factors", .bytes = 16}, {"fetch_images", .most_waste = 0.5},
                {"store_part", .is_store = true, .bytes = 16}, {"fetch_position", .bytes = 4});
    run_pass(PARAMETER_GRADIENTS, thick_layer(PORTMEM_LAYOUT_CHANNELS_LAST));
    CHECK_SITES(FRAGMENTS, {"fetch_factors", .bytes = 16}, {"fetch_images", .bytes = 16},
                {"fetch_position", .bytes = 4});
}

Test(simt_accesses, lanes_follow_the_groups_of_a_channels_last_depthwise_layer) {
    portmem_conv_transpose_desc desc =
        LAYER("4x64x64x64", 64, .kernel = 4, .stride = 2, .padding = 1, .groups = 64);
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    run_pass(INPUT_GRADIENT, desc);
    CHECK_SITES({"fetch_images", .bytes = 4}, {"stage_weights", .bytes = 4},
                {"store_part", .is_store = true});
    run_pass(PARAMETER_GRADIENTS, desc);
    CHECK_SITES({"fetch_position", .bytes = 4});
}
