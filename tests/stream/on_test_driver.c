/* What only the test driver shows of a stream: its use of the driver, and errors in mid-stream. */
#include "tests/cuda_driver/control.h"
#include "tests/stream/layers.h"
#include "tests/stream/promise.h"

TestSuite(stream_cuda, .fini = close_test_context);

#define CUDA_ERROR_INVALID_VALUE 1

typedef struct rig {
    portmem_stream_plan *plan;
    conv_trial trial;
    portmem_conv_stream_args args;
} rig;

static rig rig_open(void) {
    portmem_conv_transpose_desc desc = LAYER("1x2x1500x1", 1, .kernel = 1);
    portmem_plan_options options = test_plan_options_within(0);
    rig r = {.trial = window_trial_create(&desc, false, 1)};
    assert_ok(portmem_conv_transpose_stream_plan(test_context(), &desc, &options, 4096, &r.plan));
    conv_trial_upload(&r.trial);
    r.args = PORTMEM_CONV_STREAM_ARGS(.input = r.trial.input.bytes, .weight = r.trial.weight.bytes,
                                      .output = r.trial.output.bytes);
    return r;
}

static void rig_run_and_close(rig *r) {
    assert_ok(portmem_conv_transpose_stream_run(r->plan, test_queue(), &r->args));
    guarded_upload(&r->trial.output);
    conv_trial_verify(&r->trial, "stream");
    conv_trial_destroy(&r->trial);
    portmem_stream_plan_destroy(r->plan);
}

static int expect_staging(void *user_data, double done) {
    cuda_test_usage usage = cuda_test_get_usage();
    if (done < 1)
        cr_expect(usage.pinned_buffers == 2 && usage.streams == *(uint64_t *)user_data + 2);
    return 0;
}

Test(stream_cuda, copies_have_pinned_memory_and_streams_of_their_own) {
    rig r = rig_open();
    uint64_t streams = cuda_test_get_usage().streams;
    cr_assert(stream_info_of(r.plan).is_overlapped);
    r.args.progress = expect_staging;
    r.args.progress_user_data = &streams;
    rig_run_and_close(&r);
}

Test(stream_cuda, a_failure_of_any_call_frees_everything) {
    static const char *const calls[] = {
        "cuStreamCreate",    "cuMemHostAlloc", "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync", "cuLaunchKernel", "cuStreamWaitEvent",
        "cuEventCreate",     "cuEventRecord",  "cuEventSynchronize"};
    rig r = rig_open();
    assert_ok(portmem_conv_transpose_stream_run(r.plan, test_queue(), &r.args));
    cuda_test_usage before = cuda_test_get_usage();
    uint64_t live = test_pool_stats().live_bytes;
    for (size_t i = 0; i < COUNT(calls); i++) {
        uint32_t successes = 0;
        for (portmem_status status = PORTMEM_ERROR_DRIVER; status != PORTMEM_OK; successes++) {
            cuda_test_fail(calls[i], successes, 1, CUDA_ERROR_INVALID_VALUE);
            status = portmem_conv_transpose_stream_run(r.plan, test_queue(), &r.args);
            cuda_test_fail(calls[i], 0, 0, 0);
            cr_assert(status == PORTMEM_OK || status == PORTMEM_ERROR_DRIVER, "%s", calls[i]);
            cuda_test_usage after = cuda_test_get_usage();
            cr_assert(after.pinned_buffers == 0 && after.queued_work == 0, "%s", calls[i]);
            cr_assert(after.streams == before.streams && after.events == before.events, "%s",
                      calls[i]);
            cr_assert_eq(test_pool_stats().live_bytes, live);
        }
        cr_assert_gt(successes, 2, "%s was never refused in mid-run", calls[i]);
    }
    rig_run_and_close(&r);
}
