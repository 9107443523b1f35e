/* Contexts, their settings, and copies. */
#include "api/context.h"
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#include <stdlib.h>

TestSuite(context, .fini = close_test_context);

static portmem_status try_context(portmem_context_options options) {
    portmem_context *context;
    portmem_status status = portmem_context_create(&options, &context);
    cr_expect_eq(context != NULL, status == PORTMEM_OK);
    portmem_context_destroy(context);
    return status;
}

Test(context, bad_settings_are_named) {
    portmem_status invalid = PORTMEM_ERROR_INVALID_ARGUMENT;
    assert_ok(try_context(PORTMEM_CONTEXT_OPTIONS(.device = "opencl:0")));
    expect_refusal(try_context(PORTMEM_CONTEXT_OPTIONS(.device = "opencl:99")),
                   PORTMEM_ERROR_NO_DEVICE, "there is no device opencl:99");
    expect_refusal(try_context(PORTMEM_CONTEXT_OPTIONS(.device = "opencl:-1")), invalid,
                   "opencl:-1");
    expect_refusal(try_context(PORTMEM_CONTEXT_OPTIONS(.device = "gpu")), invalid, "\"gpu\"");
    setenv("PORTMEM_WORKSPACE", "lots", 1);
    expect_refusal(try_context(PORTMEM_CONTEXT_OPTIONS()), invalid, "PORTMEM_WORKSPACE: \"lots\"");
    assert_ok(try_context(PORTMEM_CONTEXT_OPTIONS(.workspace_policy = PORTMEM_WORKSPACE_LIMIT)));
}

/* With little local memory, tiles are too small to repay packing weights for each. */
static portmem_conv_transpose_desc hungry_layer(void) {
    test_context()->device->info.shared_bytes_per_block = 32 << 10;
    return LAYER("2x64x24x48", 64, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1);
}

static uint64_t workspace_of(portmem_plan_options options) {
    portmem_conv_transpose_desc desc = hungry_layer();
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    uint64_t bytes = info_of(plan).workspace_bytes;
    portmem_plan_destroy(plan);
    return bytes;
}

Test(context, a_plans_limit_wins_over_the_environments) {
    setenv("PORTMEM_WORKSPACE", ":0:0", 1);
    cr_expect_eq(workspace_of(test_plan_options()), 0);
    cr_expect_gt(workspace_of(test_plan_options_within(UINT64_MAX)), 0);
}

Test(context, one_call_makes_do_when_the_budget_has_no_room_for_a_workspace) {
    setenv("PORTMEM_BUDGET", "40MiB", 1);
    uint64_t workspace = workspace_of(test_plan_options());
    cr_assert_gt(workspace, 0);
    portmem_conv_transpose_desc desc = hungry_layer();
    conv_trial t = conv_trial_create(&desc, true, 1);
    portmem_conv_transpose_args args = conv_trial_upload(&t);
    portmem_buffer filler;
    while (portmem_buffer_allocate(test_queue(), workspace, "filler", &filler) == PORTMEM_OK)
        continue;

    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, NULL, &plan));
    expect_refusal(portmem_conv_transpose_run(plan, test_queue(), &args),
                   PORTMEM_ERROR_OUT_OF_MEMORY, "workspace");
    assert_ok(portmem_conv_transpose(test_queue(), &desc, NULL, &args));
    conv_trial_verify(&t, "one call");
    cr_expect_leq(test_pool_stats().peak_reserved_bytes, 40 << 20);
    conv_trial_destroy(&t);
    portmem_plan_destroy(plan);
}

static int cancel(void *seen, double done) {
    *(double *)seen = done;
    return 1;
}

Test(context, long_work_reports_progress_and_can_be_cancelled) {
    portmem_conv_transpose_desc desc = LAYER("1x128x8x60x480", 64, .kernel = 5, .stride = 2);
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    assert_ok(portmem_conv_transpose_get_sizes(&desc, &sizes));
    double seen = 0;
    portmem_conv_transpose_args args =
        PORTMEM_CONV_TRANSPOSE_ARGS(.progress = cancel, .progress_user_data = &seen);
    assert_ok(portmem_buffer_allocate(test_queue(), sizes.input_bytes, NULL, &args.input.buffer));
    assert_ok(portmem_buffer_allocate(test_queue(), sizes.output_bytes, NULL, &args.output.buffer));
    args.weight = args.input;
    expect_refusal(portmem_conv_transpose(test_queue(), &desc, NULL, &args),
                   PORTMEM_ERROR_CANCELLED, "cancelled");
    cr_expect(seen > 0 && seen < 1, "%g", seen);
    cr_expect_eq(test_pool_stats().live_bytes, sizes.input_bytes + sizes.output_bytes);
}

Test(context, copies_stay_inside_their_buffers) {
    portmem_queue *queue = test_queue();
    portmem_status invalid = PORTMEM_ERROR_INVALID_ARGUMENT;
    portmem_buffer buffer;
    char *host;
    assert_ok(portmem_buffer_allocate(queue, 8, NULL, &buffer));
    assert_ok(portmem_host_allocate(test_context(), 9, (void **)&host));
    portmem_operand start = {buffer, 0}, middle = {buffer, 4};
    assert_ok(portmem_buffer_write(queue, start, "abcdefg", 8));
    expect_refusal(portmem_buffer_write(queue, middle, "12345", 5), invalid, "its buffer has 8");
    expect_refusal(portmem_buffer_read(queue, host, start, UINT64_MAX), invalid, "more than any");
    expect_refusal(portmem_buffer_copy(queue, start, (portmem_operand){buffer, 3}, 4), invalid,
                   "destination overlaps source");
    assert_ok(portmem_buffer_copy(queue, start, middle, 3));
    assert_ok(portmem_buffer_read(queue, host, start, 8));
    cr_expect_str_eq(host, "efgdefg");
    portmem_host_free(test_context(), host);
}
