/* The promise: a run takes the workspace that its plan reports, and nothing else. */
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

TestSuite(conv_memory, .fini = close_test_context);

static portmem_conv_transpose_desc thick_layer(const char *shape) {
    return LAYER(shape, 70, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1);
}

/* The candidate that uses the most workspace. */
static portmem_plan_info hungriest_candidate(const portmem_conv_transpose_desc *desc) {
    portmem_plan_options options = test_plan_options();
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), desc, &options, &plan));
    portmem_plan_info hungriest = info_of(plan), other = PORTMEM_PLAN_INFO();
    for (uint32_t i = 0; i < portmem_plan_candidate_count(plan); i++) {
        assert_ok(portmem_plan_get_candidate(plan, i, &other));
        if (other.workspace_bytes > hungriest.workspace_bytes)
            hungriest = other;
    }
    portmem_plan_destroy(plan);
    cr_assert_gt(hungriest.workspace_bytes, 0);
    return hungriest;
}

static portmem_plan *plan_hungriest(const portmem_conv_transpose_desc *desc) {
    portmem_plan_info hungriest = hungriest_candidate(desc);
    portmem_plan_options options = test_plan_options();
    options.tile = hungriest.tile;
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), desc, &options, &plan));
    return plan;
}

Test(conv_memory, a_run_borrows_exactly_the_reported_workspace) {
    portmem_conv_transpose_desc desc = thick_layer("1x5x2x9");
    portmem_plan *plan = plan_hungriest(&desc);
    cr_expect_eq(test_pool_stats().peak_reserved_bytes, 0, "a plan owns no memory");
    conv_trial t = conv_trial_create(&desc, true, 1);
    portmem_conv_transpose_args args = conv_trial_upload(&t);
    uint64_t tensors = test_pool_stats().live_bytes, workspace = info_of(plan).workspace_bytes;
    int compiled = compiled_kernels();
    assert_ok(portmem_conv_transpose_run(plan, test_queue(), &args));
    portmem_plan_destroy(plan); /* with its run in flight */
    conv_trial_verify(&t, "borrowed workspace");
    cr_expect_eq(test_pool_stats().peak_live_bytes, tensors + workspace);
    cr_expect_eq(test_pool_stats().live_bytes, tensors);
    cr_expect_eq(compiled_kernels(), compiled, "a run compiles nothing");
    conv_trial_destroy(&t);
}

Test(conv_memory, a_workspace_that_is_too_small_or_misplaced_is_refused) {
    portmem_conv_transpose_desc desc = thick_layer("1x5x2x9");
    portmem_plan *plan = plan_hungriest(&desc);
    conv_trial t = conv_trial_create(&desc, true, 1);
    portmem_conv_transpose_args args = conv_trial_upload(&t);
    portmem_buffer buffer;
    assert_ok(
        portmem_buffer_allocate(test_queue(), info_of(plan).workspace_bytes + 16, NULL, &buffer));
    args.workspace = (portmem_operand){buffer, 32};
    expect_refusal(portmem_conv_transpose_run(plan, test_queue(), &args),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "workspace needs");
    args.workspace.offset_bytes = 4;
    expect_refusal(portmem_conv_transpose_run(plan, test_queue(), &args),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "not aligned to 16");
    args.workspace.offset_bytes = 0;
    args.input = args.workspace;
    expect_refusal(portmem_conv_transpose_run(plan, test_queue(), &args),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "workspace overlaps input");
    guarded_download(&t.output);
    cr_expect(guarded_is_poison(&t.output, 0));
    conv_trial_destroy(&t);
    portmem_plan_destroy(plan);
}

Test(conv_memory, every_limit_has_a_plan) {
    portmem_conv_transpose_desc desc = thick_layer("1x5x2x9");
    uint64_t wanted = hungriest_candidate(&desc).workspace_bytes;
    uint64_t limits[] = {0, 1, wanted - 1, wanted, UINT64_MAX};
    for (size_t i = 0; i < COUNT(limits); i++)
        check_layer(&desc, test_plan_options_within(limits[i]), i);
}

Test(conv_memory, the_workspace_does_not_grow_with_the_volume) {
    portmem_conv_transpose_desc low = thick_layer("1x128x8x27x480"), high = low;
    high.input_size[1] = 270;
    cr_expect_eq(hungriest_candidate(&low).workspace_bytes,
                 hungriest_candidate(&high).workspace_bytes);
}

/* CUDA.jl#1461 */
Test(conv_memory, a_thousand_batch_sizes_compile_a_handful_of_kernels) {
    portmem_conv_transpose_desc desc = thick_layer("1x37x5x12");
    portmem_plan_options options = test_plan_options();
    for (desc.batch = 1; desc.batch <= 1000; desc.batch++) {
        portmem_plan *plan;
        assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
        portmem_plan_destroy(plan);
    }
    cr_expect_leq(compiled_kernels(), 8);
}

Test(conv_memory, prepared_weights_serve_every_batch_and_extent) {
    static const char *const shapes[] = {"1x5x2x9", "3x5x1x1", "2x5x3x2", "1x5x1x40"};
    guarded prepared = {0};
    float weights[5 * 70 * 3 * 3];
    for (size_t i = 0; i < COUNT(shapes); i++) {
        portmem_conv_transpose_desc desc = thick_layer(shapes[i]);
        desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
        desc.activation = i == 2;
        portmem_plan_options options = test_plan_options_within(i % 2 ? 0 : UINT64_MAX);
        portmem_plan *plan;
        assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
        conv_trial t = conv_trial_create(&desc, true, i);
        int64_t floats = (int64_t)(info_of(plan).prepared_weight_bytes / sizeof(float));
        portmem_conv_transpose_args args = conv_trial_upload(&t);
        if (i == 0) {
            memcpy(weights, t.reference.weight, sizeof weights);
            prepared = guarded_create(floats, 0);
            assert_ok(portmem_conv_transpose_prepare_weights(plan, test_queue(), args.weight,
                                                             prepared.operand));
        }
        cr_assert_eq(floats, prepared.count);
        memcpy(t.reference.weight, weights, sizeof weights);
        args.weight = prepared.operand;
        assert_ok(portmem_conv_transpose_run(plan, test_queue(), &args));
        conv_trial_verify(&t, shapes[i]);
        conv_trial_destroy(&t);
        portmem_plan_destroy(plan);
    }
    guarded_destroy(&prepared);
}
