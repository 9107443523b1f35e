/* Threads share one pool, under ThreadSanitizer. It has no test framework, which would have to be
 * built with the sanitizer too. */
#include "base/arithmetic.h"
#include "tests/pool/random.h"

#include <portmem/portmem.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 4
#define SLOTS 64
#define STEPS 4000

static portmem_context *context;
static _Atomic portmem_buffer slots[SLOTS]; /* any thread may free what another allocated */
static atomic_long evictions;

static void check(portmem_status status) {
    if (status != PORTMEM_OK) {
        fprintf(stderr, "%s\n", portmem_last_error());
        exit(1);
    }
}

static int evict(void *user_data, const portmem_pool_failure *failure) {
    portmem_buffer victim = atomic_exchange(&slots[atomic_fetch_add(&evictions, 1) % SLOTS], 0);
    check(portmem_buffer_free(portmem_context_queue(context), victim));
    return victim != 0;
}

static int discard(void *user_data, const char *text, size_t length) {
    return 0;
}

static void inspect(portmem_queue *queue, rng *random) {
    uint64_t figure, other;
    portmem_pool_holder holders[2];
    portmem_pool_stats s = PORTMEM_POOL_STATS();
    check(portmem_pool_get_stats(context, &s));
    if (s.live_bytes + s.rounding_bytes + s.pending_bytes + s.cached_bytes + s.stranded_bytes !=
        s.reserved_bytes) {
        fprintf(stderr, "the ledger does not add up\n");
        exit(1);
    }
    check(portmem_pool_get_usage(context, &figure, &other));
    check(portmem_pool_get_largest_block(queue, &figure));
    check(portmem_pool_get_holders(context, holders, PM_COUNT(holders), &figure));
    check(portmem_pool_get_failure(context, &PORTMEM_POOL_FAILURE()));
    check(portmem_pool_step(context, 1));
    check(portmem_pool_reset_peaks(context));
    check(portmem_pool_export(context, 1 + (int)random_below(random, 2), discard, NULL));
    check(portmem_pool_trim(context, random_below(random, PM_MIB(64))));
    check(portmem_queue_finish(queue));
}

static void *work(void *random) {
    static const char *const tags[] = {NULL, "a", "b"};
    portmem_queue *own = NULL;
    for (int step = 0; step < STEPS; step++) {
        if (step % 200 == 0) {
            portmem_queue_destroy(own);
            check(portmem_queue_create(context, &own));
            inspect(own, random);
        }
        portmem_queue *queue = step % 3 ? own : portmem_context_queue(context);
        portmem_buffer buffer;
        portmem_status status = portmem_buffer_allocate(queue, random_size(random, 24),
                                                        RNG_PICK(random, tags), &buffer);
        if (status == PORTMEM_ERROR_OUT_OF_MEMORY)
            continue;
        check(status);
        check(portmem_buffer_use_on(own, buffer));
        check(portmem_buffer_free(queue, atomic_exchange(&RNG_PICK(random, slots), buffer)));
    }
    return NULL;
}

static uint64_t reserved_after_threads(portmem_backend backend, portmem_pool_kind kind) {
    check(portmem_context_create_simulated(
        &PORTMEM_DEVICE_INFO(.backend = backend, .global_memory_bytes = PM_GIB(1)),
        &PORTMEM_CONTEXT_OPTIONS(.pool_kind = kind, .budget_bytes = PM_MIB(80),
                                 .record_events = 200, .out_of_memory = evict),
        &context));
    pthread_t threads[THREADS];
    rng randoms[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        randoms[i] = (rng){i};
        if (pthread_create(&threads[i], NULL, work, &randoms[i]) != 0)
            exit(1);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < SLOTS; i++)
        check(portmem_buffer_free(portmem_context_queue(context), atomic_exchange(&slots[i], 0)));
    uint64_t live, reserved;
    check(portmem_pool_trim(context, 0));
    check(portmem_pool_get_usage(context, &live, &reserved));
    portmem_context_destroy(context);
    return reserved;
}

int main(void) {
    uint64_t left = reserved_after_threads(PORTMEM_BACKEND_OPENCL, PORTMEM_POOL_SLABS) +
                    reserved_after_threads(PORTMEM_BACKEND_CUDA, PORTMEM_POOL_SLABS) +
                    reserved_after_threads(PORTMEM_BACKEND_CUDA, PORTMEM_POOL_MAPPED);
    printf("%llu bytes left, after %ld evictions\n", (unsigned long long)left, evictions + 0);
    return left != 0 || evictions == 0;
}
