/* Buffers over the caller's host memory. */
#include "tests/support/fixture.h"

#include <portmem/opencl.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(host_memory, .fini = close_test_context);

static portmem_operand wrap(const void *pointer, uint64_t bytes, uint32_t flags) {
    portmem_operand wrapped = {0};
    assert_ok(portmem_host_buffer_wrap(test_context(), pointer, bytes, flags, &wrapped.buffer));
    return wrapped;
}

Test(host_memory, a_read_only_mapping_is_copied_into_the_middle_of_an_array) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *source = pages + 2 * page - sizeof "hello", destination[] = "<-------->";
    cr_assert_eq(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    memcpy(source, "hello", sizeof "hello");
    cr_assert_eq(mprotect(pages + page, page, PROT_READ), 0);

    portmem_operand from = wrap(source, 5, PORTMEM_HOST_READ_ONLY);
    portmem_operand to = wrap(destination + 3, 5, 0);
    assert_ok(portmem_buffer_copy(test_queue(), to, from, 5));
    expect_refusal(portmem_buffer_copy(test_queue(), to, from, 6), PORTMEM_ERROR_INVALID_ARGUMENT,
                   "its buffer has 5");
    assert_ok(portmem_buffer_free(test_queue(), from.buffer));
    assert_ok(portmem_buffer_free(test_queue(), to.buffer));
    assert_ok(portmem_queue_finish(test_queue()));
    cr_expect_str_eq(destination, "<--hello->");
    cr_expect_eq(test_pool_stats().peak_reserved_bytes, 0);
    munmap(pages, 3 * page);
}

Test(host_memory, the_context_ends_a_handle_that_is_left) {
    static char kept[64];
    struct _cl_mem *native;
    expect_refusal(
        portmem_opencl_buffer_get_sub_buffer(test_context(), wrap(kept, 64, 0).buffer, &native),
        PORTMEM_ERROR_UNSUPPORTED, "no sub-buffer");
    assert_ok(portmem_buffer_free(test_queue(), wrap(NULL, 0, 0).buffer));
}

Test(host_memory, refusals_name_their_cause) {
    char byte = 0;
    portmem_buffer buffer;
    portmem_device_info info = PORTMEM_DEVICE_INFO();
    assert_ok(portmem_context_get_device(test_context(), &info));
    expect_refusal(
        portmem_host_buffer_wrap(test_context(), &byte, info.max_allocation_bytes + 1, 0, &buffer),
        PORTMEM_ERROR_UNSUPPORTED, "largest allocation");
    expect_refusal(portmem_host_buffer_wrap(test_context(), NULL, 1, 0, &buffer),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "pointer");
    expect_refusal(portmem_host_buffer_wrap(test_context(), &byte, 1, 2, &buffer),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "unknown flag");

    portmem_context *card;
    assert_ok(portmem_device_get_builtin("t4", &info));
    assert_ok(portmem_context_create_simulated(&info, NULL, &card));
    expect_refusal(portmem_host_buffer_wrap(card, &byte, 1, 0, &buffer), PORTMEM_ERROR_UNSUPPORTED,
                   "cannot compute on host memory");
    portmem_context_destroy(card);
}
