#include "tests/stream/promise.h"

#include <math.h>

portmem_stream_info stream_info_of(const portmem_stream_plan *plan) {
    portmem_stream_info info = PORTMEM_STREAM_INFO();
    assert_ok(portmem_stream_plan_get_info(plan, &info));
    return info;
}

uint64_t random_budget(portmem_stream_plan *described, uint64_t most_bytes, rng *random) {
    double smallest = (double)stream_info_of(described).smallest_budget_bytes;
    portmem_stream_plan_destroy(described);
    double share = fmax(0, 0.4 + 0.6 * rng_float(random));
    return (uint64_t)(smallest * pow(fmax(1, (double)most_bytes / fmax(1, smallest)), share));
}

promise promise_open(const portmem_stream_plan *plan, uint64_t budget_bytes) {
    assert_ok(portmem_pool_reset_peaks(test_context()));
    promise p = {.info = stream_info_of(plan),
                 .live_bytes = test_pool_stats().live_bytes,
                 .kernels = compiled_kernels()};
    cr_assert_leq(p.info.device_bytes, budget_bytes);
    return p;
}

int promise_note(void *user_data, double done) {
    promise *p = user_data;
    cr_assert(done > p->done && done <= 1);
    p->done = done;
    p->reports++;
    return 0;
}

void promise_check(const promise *p) {
    portmem_pool_stats pool = test_pool_stats();
    cr_assert_eq(pool.live_bytes, p->live_bytes);
    cr_assert_eq(pool.peak_live_bytes, p->live_bytes + p->info.device_bytes);
    cr_assert_eq(compiled_kernels(), p->kernels);
    cr_assert_eq(p->reports, p->info.chunks ? p->info.chunks : 1);
    cr_assert_eq(p->done, 1);
}
