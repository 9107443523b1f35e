/* Operands that are wrong, that share a buffer, or that are used from several queues. */
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#include <pthread.h>

#define THREADS 3

static conv_trial trial;
static portmem_plan *plan;
static portmem_conv_transpose_args args;

static portmem_conv_transpose_desc small_layer(void) {
    return LAYER("2x4x3x5", 3, .kernel = 4, .stride = 2, .padding = 1);
}

static void set_up(void) {
    portmem_conv_transpose_desc desc = small_layer();
    portmem_plan_options options = test_plan_options();
    assert_ok(portmem_conv_transpose_plan(test_context(), &desc, &options, &plan));
    trial = conv_trial_create(&desc, true, 1);
    args = conv_trial_upload(&trial);
}

static void tear_down(void) {
    conv_trial_destroy(&trial);
    portmem_plan_destroy(plan);
    close_test_context();
}

TestSuite(conv_operands, .init = set_up, .fini = tear_down);

#define expect_run_refused(change, status, words)                                                  \
    do {                                                                                           \
        portmem_conv_transpose_args bad = args;                                                    \
        bad.change;                                                                                \
        expect_refusal(portmem_conv_transpose_run(plan, test_queue(), &bad), status, words);       \
    } while (0)

Test(conv_operands, bad_ones_are_named_and_nothing_is_written) {
    portmem_status invalid = PORTMEM_ERROR_INVALID_ARGUMENT;
    portmem_buffer stale;
    assert_ok(portmem_buffer_allocate(test_queue(), 4096, NULL, &stale));
    assert_ok(portmem_buffer_free(test_queue(), stale));
    expect_run_refused(input.buffer = 0, invalid, "input has no buffer");
    expect_run_refused(weight.buffer = stale, PORTMEM_ERROR_INVALID_BUFFER, "weight");
    expect_run_refused(input.offset_bytes += 2048, invalid, "input needs 480 bytes from offset");
    expect_run_refused(bias.offset_bytes = UINT64_MAX - 3, invalid, "bias needs 12 bytes");
    expect_run_refused(output.offset_bytes += 2, invalid, "not aligned to 4");
    expect_run_refused(input = args.output, invalid, "output overlaps input");
    expect_run_refused(weight = args.output, invalid, "output overlaps weight");
    expect_run_refused(struct_size = 0, invalid, "struct_size");
    expect_refusal(
        portmem_conv_transpose_prepare_weights(plan, test_queue(), args.weight, args.output),
        invalid, "PORTMEM_WEIGHTS_PREPARED");
    guarded_download(&trial.output);
    for (int64_t i = 0; i < trial.output.count; i++)
        cr_assert(guarded_is_poison(&trial.output, i));

    assert_ok(portmem_conv_transpose_run(plan, test_queue(), &args));
    conv_trial_verify(&trial, "after refusals");
}

Test(conv_operands, a_plan_runs_only_on_its_own_context) {
    portmem_context *other;
    assert_ok(portmem_context_create(NULL, &other));
    expect_refusal(portmem_conv_transpose_run(plan, portmem_context_queue(other), &args),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "different contexts");
    portmem_context_destroy(other);
}

/* Input and output are channels 0 to 3 and 4 to 6 of one channels-last buffer. */
Test(conv_operands, slices_of_one_buffer_may_interleave) {
    portmem_conv_transpose_desc desc = LAYER("2x4x3x5", 3, .kernel = 3, .padding = 1);
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_STRIDED;
    static const int64_t strides[5] = {105, 1, 35, 7};
    memcpy(desc.input_strides_elements, strides, sizeof strides);
    memcpy(desc.output_strides_elements, strides, sizeof strides);
    conv_trial t = conv_trial_create(&desc, true, 1);
    portmem_conv_transpose_args shared = conv_trial_upload(&t);
    portmem_plan_options options = test_plan_options();
    portmem_operand apart = shared.output;
    shared.output = shared.input;
    shared.output.offset_bytes += 3 * sizeof(float);
    expect_refusal(portmem_conv_transpose(test_queue(), &desc, &options, &shared),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "output overlaps input");
    shared.output.offset_bytes += sizeof(float);
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &shared));
    for (int position = 0; position < 30; position++) {
        assert_ok(portmem_buffer_copy(test_queue(), apart, shared.output, 3 * sizeof(float)));
        apart.offset_bytes += 7 * sizeof(float);
        shared.output.offset_bytes += 7 * sizeof(float);
    }
    conv_trial_verify(&t, "slices");
    conv_trial_destroy(&t);
}

typedef struct worker {
    pthread_t thread;
    conv_trial trial;
    portmem_conv_transpose_args args;
    portmem_queue *queue;
    portmem_status status;
} worker;

static void *run_repeatedly(void *argument) {
    worker *w = argument;
    for (int i = 0; i < 4 && w->status == PORTMEM_OK; i++)
        w->status = portmem_conv_transpose_run(plan, w->queue, &w->args);
    return NULL;
}

Test(conv_operands, threads_share_a_plan_across_queues) {
    portmem_conv_transpose_desc desc = small_layer();
    worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i].trial = conv_trial_create(&desc, true, (uint64_t)i);
        workers[i].args = conv_trial_upload(&workers[i].trial);
        assert_ok(portmem_queue_create(test_context(), &workers[i].queue));
    }
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, run_repeatedly, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        cr_assert_eq(workers[i].status, PORTMEM_OK);
        assert_ok(portmem_queue_wait(test_queue(), workers[i].queue));
        conv_trial_verify(&workers[i].trial, "on its own queue");
        portmem_queue_destroy(workers[i].queue);
        conv_trial_destroy(&workers[i].trial);
    }
}

static int record_progress(void *latest, double done) {
    *(double *)latest = done;
    return 0;
}

Test(conv_operands, progress_ends_at_one) {
    double latest = 0;
    args.progress = record_progress;
    args.progress_user_data = &latest;
    assert_ok(portmem_conv_transpose_run(plan, test_queue(), &args));
    cr_expect_eq(latest, 1);
    conv_trial_verify(&trial, "with progress");
}
