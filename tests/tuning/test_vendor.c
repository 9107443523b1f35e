/* A record whose winner is the vendor engine, on the test driver's stand-in for cuBLASLt. */
#include "tests/support/fixture.h"

TestSuite(vendor_record, .fini = close_test_context);

static portmem_plan *plan_with(portmem_plan_options options) {
    portmem_plan *plan;
    options.flags |= PORTMEM_PLAN_DESCRIBE_ONLY;
    assert_ok(portmem_gemm_plan(test_context(), &PORTMEM_GEMM_DESC(.m = 40, .n = 40, .k = 40),
                                &options, &plan));
    return plan;
}

static portmem_engine engine_with(portmem_plan_options options) {
    portmem_plan *plan = plan_with(options);
    portmem_engine engine = info_of(plan).engine;
    portmem_plan_destroy(plan);
    return engine;
}

Test(vendor_record, is_followed_unless_the_caller_limits_memory) {
    portmem_plan *listing =
        plan_with(PORTMEM_PLAN_OPTIONS(.flags = PORTMEM_PLAN_WITH_VENDOR | PORTMEM_PLAN_UNTUNED));
    portmem_plan_info vendor = info_of(listing), own = PORTMEM_PLAN_INFO();
    assert_ok(portmem_plan_get_candidate(listing, 1, &own));
    cr_assert(vendor.engine == PORTMEM_ENGINE_VENDOR && own.engine == PORTMEM_ENGINE_SIMT);

    assert_ok(portmem_tuning_store(listing, (const char *[]){own.tile, vendor.tile}, 2));
    cr_expect_eq(engine_with(PORTMEM_PLAN_OPTIONS()), PORTMEM_ENGINE_SIMT);
    cr_expect_eq(engine_with(PORTMEM_PLAN_OPTIONS(.flags = PORTMEM_PLAN_WITH_VENDOR)),
                 PORTMEM_ENGINE_SIMT);

    assert_ok(portmem_tuning_store(listing, (const char *[]){vendor.tile, own.tile}, 2));
    cr_expect_eq(engine_with(PORTMEM_PLAN_OPTIONS()), PORTMEM_ENGINE_VENDOR);
    cr_expect_eq(engine_with(PORTMEM_PLAN_OPTIONS(.flags = PORTMEM_PLAN_UNTUNED)),
                 PORTMEM_ENGINE_SIMT);
    cr_expect_eq(engine_with(test_plan_options_within(1 << 20)), PORTMEM_ENGINE_SIMT);
    portmem_plan_destroy(listing);
}
