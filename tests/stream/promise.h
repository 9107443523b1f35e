/* Holds a stream's run to what its plan said. */
#ifndef TESTS_STREAM_PROMISE_H
#define TESTS_STREAM_PROMISE_H

#include "tests/support/fixture.h"
#include "tests/support/random.h"

typedef struct promise {
    portmem_stream_info info;
    uint64_t live_bytes;
    int kernels;
    uint64_t reports;
    double done;
} promise;

portmem_stream_info stream_info_of(const portmem_stream_plan *plan);

/* From the smallest, often, up to `most_bytes`. It destroys the plan that tells the smallest. */
uint64_t random_budget(portmem_stream_plan *described, uint64_t most_bytes, rng *random);

/* Before the run, which is given promise_note() as its progress callback; and after it. */
promise promise_open(const portmem_stream_plan *plan, uint64_t budget_bytes);
int promise_note(void *user_data, double done);
void promise_check(const promise *p);

#endif
