/* What only sparse memory has room for. */
#include "tests/support/conv_far_views.h"
#include "tests/support/fixture.h"

/* Past 2^31 elements, and past 2^32, where an unsigned index would wrap too (pytorch#32866). */
Test(sparse, views_span_more_elements_than_32_bits_count, .fini = close_test_context) {
    static const uint64_t gibibytes[] = {9, 17};
    for (size_t i = 0; i < COUNT(gibibytes); i++) {
        portmem_buffer buffer;
        assert_ok(portmem_buffer_allocate(test_queue(), gibibytes[i] << 30, "test", &buffer));
        check_far_views(buffer);
        assert_ok(portmem_buffer_free(test_queue(), buffer));
    }
}
