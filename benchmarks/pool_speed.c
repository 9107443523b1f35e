/* The pool's warm path beside glibc's malloc, as JSON. */
#include "benchmarks/pool_timing.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define PAIRS 300000

static uint64_t take_host(void *state, uint64_t bytes) {
    return (uintptr_t)malloc(bytes);
}

static void give_host(void *state, uint64_t block) {
    free((void *)(uintptr_t)block); /* NOLINT(performance-no-int-to-ptr) */
}

int main(void) {
    static const size_t live_counts[] = {10, 100000};
    /* Otherwise malloc keeps giving its top back to the system, and is not warm. */
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    const char *separator = "{\"rows\": [";
    for (portmem_pool_kind kind = PORTMEM_POOL_SLABS; kind <= PORTMEM_POOL_MAPPED; kind++) {
        for (size_t i = 0; i < 2; i++, separator = ",") {
            portmem_context *context;
            uint64_t bytes = UINT64_C(1) << 36;
            check(portmem_context_create_simulated(
                &PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_CUDA, .global_memory_bytes = bytes),
                &PORTMEM_CONTEXT_OPTIONS(.pool_kind = kind, .budget_bytes = bytes), &context));
            allocator pool = pool_allocator(portmem_context_queue(context));
            double ours = time_replacements(pool, live_counts[i], PAIRS);
            double theirs =
                time_replacements((allocator){take_host, give_host, NULL}, live_counts[i], PAIRS);
            printf("%s\n{\"pool\": \"%s\", \"live\": %zu, \"pool_ns\": %.1f, \"malloc_ns\": %.1f}",
                   separator, portmem_pool_kind_name(kind), live_counts[i], ours, theirs);
            portmem_context_destroy(context);
        }
    }
    printf("]}\n");
    return 0;
}
