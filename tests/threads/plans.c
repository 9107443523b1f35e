/* Threads plan, run, tune and come and go on one context, under ThreadSanitizer. */
#include "tests/support/random.h"

#include <portmem/portmem.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 8
#define STEPS 24
#define MOST_BATCH 8
#define LENGTH 4

static portmem_context *context;
static portmem_plan *shared_plan;
static pthread_barrier_t start;

static void check(portmem_status status) {
    if (status != PORTMEM_OK) {
        fprintf(stderr, "%s\n", portmem_last_error());
        exit(1);
    }
}

static portmem_operand upload(portmem_queue *queue, const float *values, uint64_t bytes) {
    portmem_operand operand = {0};
    check(portmem_buffer_allocate(queue, bytes, "operand", &operand.buffer));
    check(portmem_buffer_write(queue, operand, values, bytes));
    return operand;
}

static portmem_conv_transpose_desc layer_of(int64_t batch) {
    return PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = 1, .batch = batch, .in_channels = 1,
                                       .out_channels = 1, .input_size = {LENGTH},
                                       .kernel_size = {2}, .stride = {2});
}

/* Storing the planner's own choice makes the context drop the records that others are reading. */
static void multiply(portmem_queue *queue, int64_t rows, const portmem_gemm_args *args) {
    portmem_plan *plan;
    portmem_plan_info info = PORTMEM_PLAN_INFO();
    check(portmem_gemm_plan(context, &PORTMEM_GEMM_DESC(.m = rows, .n = 2, .k = 1), NULL, &plan));
    check(portmem_gemm_run(plan, queue, 1, 0, args));
    check(portmem_plan_get_info(plan, &info));
    check(portmem_tuning_store(plan, (const char *[]){info.tile}, 1));
    portmem_plan_destroy(plan);
}

/* Each way gives y[2 i + j] = x[i] w[j]. */
static void compute(portmem_queue *queue, rng *random, int way) {
    float x[MOST_BATCH * LENGTH], w[2] = {1, 3}, y[2 * MOST_BATCH * LENGTH] = {0};
    int64_t batch = way == 2 ? MOST_BATCH : rng_between(random, 1, MOST_BATCH);
    for (int i = 0; i < MOST_BATCH * LENGTH; i++)
        x[i] = (float)rng_between(random, 1, 100);
    portmem_conv_transpose_desc layer = layer_of(batch);
    portmem_conv_transpose_args args =
        PORTMEM_CONV_TRANSPOSE_ARGS(.input = upload(queue, x, sizeof x),
                                    .weight = upload(queue, w, sizeof w),
                                    .output = upload(queue, y, sizeof y));
    if (way == 0)
        multiply(queue, batch * LENGTH,
                 &PORTMEM_GEMM_ARGS(.a = args.input, .b = args.weight, .d = args.output));
    else if (way == 1)
        check(portmem_conv_transpose(queue, &layer, NULL, &args));
    else
        check(portmem_conv_transpose_run(shared_plan, queue, &args));
    check(portmem_buffer_read(queue, y, args.output, sizeof y));
    for (int64_t i = 0; i < 2 * batch * LENGTH; i++) {
        if (y[i] != x[i / 2] * w[i % 2]) {
            fprintf(stderr, "way %d gave a wrong result\n", way);
            exit(1);
        }
    }
    check(portmem_buffer_free(queue, args.input.buffer));
    check(portmem_buffer_free(queue, args.weight.buffer));
    check(portmem_buffer_free(queue, args.output.buffer));
}

static void *work(void *random) {
    pthread_barrier_wait(&start);
    for (int step = 0; step < STEPS; step++) {
        portmem_queue *queue = portmem_context_queue(context);
        if (step % 2)
            check(portmem_queue_create(context, &queue));
        compute(queue, random, step % 3);
        check(portmem_queue_wait(portmem_context_queue(context), queue));
        check(portmem_queue_destroy(queue));
        check(portmem_pool_trim(context, 0));
    }
    return NULL;
}

int main(void) {
    portmem_conv_transpose_desc layer = layer_of(MOST_BATCH);
    pthread_t threads[THREADS];
    rng randoms[THREADS];
    check(portmem_context_create(NULL, &context));
    check(portmem_conv_transpose_plan(context, &layer, NULL, &shared_plan));
    pthread_barrier_init(&start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        randoms[i] = (rng){i};
        if (pthread_create(&threads[i], NULL, work, &randoms[i]) != 0)
            exit(1);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    uint64_t live, reserved;
    check(portmem_pool_get_usage(context, &live, &reserved));
    portmem_plan_destroy(shared_plan);
    portmem_context_destroy(context);
    return live != 0;
}
