/* The paths of the simt kernels that the conformance table's layers are too small to take. */
#include "tests/support/fixture.h"
#include "tests/support/gemm_trial.h"
#include "tests/support/gradient_trial.h"

#include <math.h>

#define IS_LARGE by_scale(0, 0, 1)

TestSuite(simt_paths, .fini = close_test_context);

static portmem_plan_options tile_within(const char *tile, uint64_t limit_bytes) {
    portmem_plan_options options = test_plan_options_within(limit_bytes);
    options.tile = tile;
    return options;
}

static portmem_conv_transpose_desc channels_last(portmem_conv_transpose_desc desc) {
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    return desc;
}

/* 4500 terms: two parts, of which only the first has the bias and only the last activates. */
Test(simt_paths, a_long_convolution_passes_through_its_output) {
    portmem_conv_transpose_desc desc =
        LAYER("1x7x2x4", 500, .kernel = 3, .stride = 2, .padding = 1);
    desc.activation = PORTMEM_ACTIVATION_RELU;
    check_strided(&desc, tile_within("tiled-64x16-by-4x4", 0), 1);
    check_strided(&desc, tile_within("tiled-64x16-by-4x4", 0), 2);
}

/* With no workspace they take a second set of sums. With room for two slices, each is in parts. */
Test(simt_paths, long_gradients_take_totals_or_parts) {
    for (portmem_dtype type = PORTMEM_DTYPE_F32; type <= (IS_LARGE ? PORTMEM_DTYPE_BF16 : 0);
         type++) {
        portmem_conv_transpose_desc desc = in_type(
            LAYER(type <= PORTMEM_DTYPE_F64 ? "2x6x4200" : "2x6x17000", 1, .kernel = 4), type);
        uint64_t slice_bytes = type == PORTMEM_DTYPE_F64 ? 6 * 4 * 8 : 6 * 4 * 4;
        check_gradients(&desc, tile_within("tiled-64x16-by-4x4", 0), 1);
        check_gradients(&desc, tile_within("tiled-64x16-by-4x4", 2 * slice_bytes), 1);
    }
}

Test(simt_paths, a_long_gemm_in_16_bits_has_a_second_set_of_sums) {
    gemm_case given = GEMM(20, 20, 40000, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16));
    given.is_positive = true;
    check_gemm_case(given, tile_within("tiled-32x32", 0));
}

Test(simt_paths, a_filter_too_large_for_one_word_of_keys) {
    portmem_conv_transpose_desc desc =
        LAYER("2x5x2x1x3", 1, .kernel = 17, .stride = 2, .padding = 3);
    if (IS_LARGE) {
        check_every_strided_candidate(&desc, test_plan_options());
        check_every_gradients_candidate(&desc, test_plan_options());
    }
    check_strided(&desc, test_plan_options(), 1);
    check_gradients(&desc, test_plan_options(), 2);
}

/* Seed 2 misaligns the operands, so that the same kernels move single elements. */
Test(simt_paths, channels_last_layers_come_in_quads_if_aligned) {
    for (portmem_dtype type = IS_LARGE ? PORTMEM_DTYPE_F32 : PORTMEM_DTYPE_BF16;
         type <= PORTMEM_DTYPE_BF16; type++) {
        portmem_conv_transpose_desc desc = channels_last(in_type(
            LAYER("2x24x3x7", 16, .kernel = 3, .stride = 2, .padding = 1, .groups = 2), type));
        for (uint64_t seed = 1; seed <= 2; seed++) {
            check_strided(&desc, tile_within("tiled-64x16-by-4x4", 1 << 20), seed);
            check_gradients(&desc, tile_within("team-128-by-8x8", 0), seed);
        }
        if (IS_LARGE) {
            check_every_strided_candidate(&desc, test_plan_options());
            check_every_gradients_candidate(&desc, test_plan_options());
        }
    }
}

Test(simt_paths, lanes_follow_groups_of_a_few_channels) {
    portmem_conv_transpose_desc desc =
        channels_last(LAYER("2x20x5x7", 10, .kernel = 5, .stride = 2, .padding = 1, .groups = 5));
    check_strided(&desc, test_plan_options(), 1);
    check_gradients(&desc, test_plan_options(), 1);
}

/* The tile's name does not tell a thread's phases or its team, but the count of blocks does. */
static void check_outer_phases(portmem_conv_transpose_desc desc, const char *tile, uint64_t blocks,
                               uint64_t seed) {
    portmem_plan_options options = tile_within(tile, 0);
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    cr_expect_eq(info_of(plan).blocks, blocks);
    portmem_plan_destroy(plan);
    check_layer(&desc, options, seed);
}

/* The first has odd outputs, whose last positions lack a phase. The second stores quads of two
 * channels. */
Test(simt_paths, a_thread_owns_the_outer_phases_of_a_thin_layer) {
    check_outer_phases(LAYER("256x6x16x16x3", 1, .kernel = 3, .stride = 2, .padding = 1),
                       "direct-512x2-by-4x2", 512, 2);
    check_outer_phases(
        channels_last(LAYER("256x8x17x17x4", 2, .kernel = 4, .stride = 2, .padding = 2)),
        "direct-512x4-by-4x4", 1024, 1);
}

/* With 17 x 17 positions of one run, and not 16 x 16. */
Test(simt_paths, an_even_filter_with_odd_padding_starts_before_the_output) {
    check_outer_phases(LAYER("128x8x16x16x4", 1, .kernel = 4, .stride = 2, .padding = 1),
                       "direct-512x2-by-4x2", 289, 1);
}

/* The second member's last step has no channels in the first, and two in the second. The third has
 * a second stage. */
Test(simt_paths, a_team_shares_the_channels_of_a_run) {
    static const char *const shapes[] = {"64x12x16x16", "64x14x16x16", "64x68x16x16"};
    for (size_t i = 0; i < COUNT(shapes); i++)
        for (uint64_t seed = 1; seed <= 2; seed++)
            check_outer_phases(
                channels_last(LAYER(shapes[i], 2, .kernel = 4, .stride = 2, .padding = 1)),
                "direct-512x4-by-4x4", 68, seed);
}

Test(simt_paths, a_depthwise_thread_takes_a_run_of_eight) {
    static const char *const shapes[] = {"2x3x5x20", "2x3x5x21"};
    for (size_t i = 0; i < 2 * COUNT(shapes); i++) {
        portmem_conv_transpose_desc desc =
            LAYER(shapes[i / 2], 3, .kernel = 4, .stride = 2, .padding = 1, .groups = 3);
        check_layer(&desc, tile_within("direct-1024x2-by-8x2", 0), 1 + i % 2);
        desc = channels_last(desc);
        check_layer(&desc, tile_within("direct-1024x2-by-8x2", 0), 1 + i % 2);
    }
}

/* With two shifts and three the threads take them in turns, and with one they share rows. */
Test(simt_paths, channels_last_tiles_share_out_their_loads) {
    static const char *const tiles[] = {"tiled-128x64-by-8x8", "tiled-32x64-by-4x8"};
    for (size_t i = 0; i < COUNT(tiles); i++)
        for (int64_t kernel = 3; kernel <= 5; kernel++) {
            portmem_conv_transpose_desc desc = channels_last(
                LAYER("3x32x7x9", 24, .kernel = kernel, .stride = 2, .padding = kernel / 2));
            for (uint64_t seed = 1; seed <= 2; seed++)
                check_layer(&desc, tile_within(tiles[i], 1 << 20), seed);
        }
}

Test(simt_paths, rows_of_an_odd_width_are_stored_by_lanes) {
    for (portmem_dtype type = PORTMEM_DTYPE_F32; type <= PORTMEM_DTYPE_BF16;
         type += IS_LARGE ? 1 : 3) {
        portmem_conv_transpose_desc desc =
            in_type(LAYER("2x8x3x23", 5, .kernel = 3, .stride = 2, .padding = 1), type);
        check_layer(&desc, test_plan_options(), 1);
    }
}

Test(simt_paths, rows_of_an_odd_count_of_pairs_are_stored_by_lanes_too) {
    portmem_conv_transpose_desc desc = LAYER("2x70x3x5", 3, .kernel = 4, .stride = 2, .padding = 1);
    for (uint64_t seed = 1; seed <= 2; seed++)
        check_layer(&desc, tile_within("direct-512x6-by-4x6", 0), seed);
}

/* The last thread of a pair, and the last quad of a row, have nothing to store. */
Test(simt_paths, neighbours_trade_quads_to_store_whole_sectors) {
    portmem_conv_transpose_desc desc = LAYER("1x8x5x10", 7, .kernel = 4, .stride = 2, .padding = 1);
    check_layer(&desc, tile_within("direct-512x16-by-4x16", 0), 1);
    desc = channels_last(LAYER("1x8x5x10", 12, .kernel = 3, .stride = 2, .padding = 1));
    check_layer(&desc, tile_within("direct-512x16-by-4x16", 0), 1);
}

/* Whole, misaligned, in splits, and with gaps between the positions. */
Test(simt_paths, quads_of_few_channels_go_on_through_the_taps) {
    portmem_conv_transpose_desc desc =
        channels_last(LAYER("2x256x3x5", 5, .kernel = 4, .stride = 4));
    check_layer(&desc, tile_within("tiled-32x64-by-4x8", 0), 1);
    check_layer(&desc, tile_within("tiled-32x64-by-4x8", 0), 2);
    check_layer(&desc, tile_within("tiled-32x64-by-4x8", 1 << 20), 1);
    desc.output_layout = PORTMEM_LAYOUT_STRIDED;
    memcpy(desc.output_strides_elements, (int64_t[]){1920, 1, 160, 8}, 4 * sizeof(int64_t));
    check_layer(&desc, tile_within("tiled-32x64-by-4x8", 0), 1);
    check_layer(&desc, tile_within("tiled-32x64-by-4x8", 1 << 20), 1);
}

/* No row has whole quads, but each plane of 6 x 6 has. */
Test(simt_paths, the_splits_of_a_plane_are_added_in_quads) {
    portmem_conv_transpose_desc desc = LAYER("2x256x2x2", 20, .kernel = 3, .stride = 3);
    portmem_plan_options options = tile_within("tiled-32x64-by-4x8", 8 << 20);
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    cr_expect_gt(info_of(plan).workspace_bytes, 0);
    portmem_plan_destroy(plan);
    check_layer(&desc, options, 1);
    check_layer(&desc, options, 2);
}

/* 1024 channels by 4 taps, with no slices: the longest sum that is one chain. */
Test(simt_paths, the_longest_chain_of_positive_terms_keeps_the_error_bounds) {
    portmem_conv_transpose_desc desc = LAYER("1x1024x200", 4, .kernel = 4, .padding = 3);
    conv_trial t = conv_trial_create(&desc, false, 1);
    for (int64_t i = 0; i < t.input.count; i++)
        t.reference.input[i] = fabsf(t.reference.input[i]);
    for (int64_t i = 0; i < t.weight.count; i++)
        t.reference.weight[i] = fabsf(t.reference.weight[i]);
    portmem_plan_options options = test_plan_options_within(0);
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    conv_trial_run(&t, plan);
    cr_log_info("relative L2 error: %.1e", t.error);
    portmem_plan_destroy(plan);
    conv_trial_destroy(&t);
}

/* 160 positions and 144 terms, so each sum takes a second chunk, and each tile has an edge. */
Test(simt_paths, the_largest_tile_convolves) {
    portmem_conv_transpose_desc desc =
        LAYER("2x132x4x20", 16, .kernel = 3, .stride = 2, .padding = 1);
    check_strided(&desc, tile_within("tiled-128x128-by-8x16", 0), 1);
}

Test(simt_paths, the_largest_tile_gives_gradients) {
    portmem_conv_transpose_desc desc =
        LAYER("2x132x4x20", 16, .kernel = 3, .stride = 2, .padding = 1);
    check_gradients(&desc, tile_within("tiled-128x128-by-8x16", 0), 1);
}
