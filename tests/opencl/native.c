/* A program's own OpenCL context, queue and memory. */
#include "tests/support/conv_far_views.h"
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#include <CL/cl.h>
#include <portmem/opencl.h>
#include <stdlib.h>
#include <sys/mman.h>

TestSuite(native, .fini = close_test_context);

static cl_context own_context(cl_device_id *device) {
    cl_context borrowed;
    assert_ok(portmem_opencl_context_get_native(test_context(), &borrowed, device));
    cl_context own = clCreateContext(NULL, 1, device, NULL, NULL, NULL);
    cr_assert_not_null(own);
    return own;
}

Test(native, a_layer_runs_on_the_callers_queue_and_memory) {
    cl_device_id device;
    cl_context own = own_context(&device);
    cl_command_queue own_queue = clCreateCommandQueue(own, device, 0, NULL), taken_out;
    portmem_context *context;
    portmem_queue *queue;
    assert_ok(portmem_opencl_context_adopt(own, device, NULL, &context));
    assert_ok(portmem_opencl_queue_wrap(context, own_queue, &queue));
    assert_ok(portmem_opencl_queue_get_native(queue, &taken_out));
    cr_expect_eq(taken_out, own_queue);

    portmem_conv_transpose_desc desc = LAYER("2x4x3x5", 3, .kernel = 4, .stride = 2, .padding = 1);
    conv_reference r = conv_reference_create(&desc, false, 1);
    float output[2 * 3 * 6 * 10] = {0};
    portmem_conv_transpose_args args = PORTMEM_CONV_TRANSPOSE_ARGS();
    portmem_buffer *handles[] = {&args.input.buffer, &args.weight.buffer, &args.output.buffer};
    float *values[] = {r.input, r.weight, output};
    int64_t counts[] = {elements_of(r.input_shape), elements_of(r.weight_shape), COUNT(output)};
    cl_mem memory[3];
    for (int i = 0; i < 3; i++) {
        size_t bytes = (size_t)counts[i] * sizeof(float);
        memory[i] = clCreateBuffer(own, CL_MEM_COPY_HOST_PTR, bytes, values[i], NULL);
        assert_ok(portmem_opencl_buffer_wrap(context, memory[i], bytes, handles[i]));
    }
    assert_ok(portmem_conv_transpose(queue, &desc, NULL, &args));

    portmem_conv_transpose_args aliased = args;
    assert_ok(portmem_opencl_buffer_wrap(context, memory[2], sizeof output, &aliased.input.buffer));
    expect_refusal(portmem_conv_transpose(queue, &desc, NULL, &aliased),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "output overlaps input");

    /* The caller's objects outlive portmem's. */
    portmem_context_destroy(context);
    cr_assert_eq(
        clEnqueueReadBuffer(own_queue, memory[2], CL_TRUE, 0, sizeof output, output, 0, NULL, NULL),
        CL_SUCCESS);
    exact_sum *expected = conv_reference_scatter(&r);
    assert_close(output, expected, COUNT(output), "the caller's memory");
    free(expected);
    conv_reference_destroy(&r);
    for (int i = 0; i < 3; i++)
        cr_expect_eq(clReleaseMemObject(memory[i]), CL_SUCCESS);
    cr_expect_eq(clReleaseCommandQueue(own_queue), CL_SUCCESS);
    cr_expect_eq(clReleaseContext(own), CL_SUCCESS);
}

Test(native, a_pool_buffer_can_be_read_with_opencl) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(test_queue(), 4, NULL, &operand.buffer));
    assert_ok(portmem_buffer_allocate(test_queue(), 4, NULL, &operand.buffer));
    assert_ok(portmem_buffer_write(test_queue(), operand, "abc", 4));
    cl_command_queue queue;
    cl_mem memory;
    uint64_t offset;
    char text[4];
    assert_ok(portmem_opencl_queue_get_native(test_queue(), &queue));
    assert_ok(portmem_opencl_buffer_get_native(test_context(), operand.buffer, &memory, &offset));
    cr_assert_eq(clEnqueueReadBuffer(queue, memory, CL_TRUE, offset, 4, text, 0, NULL, NULL), 0);
    cr_expect_str_eq(text, "abc");
}

Test(native, queues_that_cannot_work_are_refused_by_name) {
    cl_device_id device;
    cl_context foreign = own_context(&device), ours;
    assert_ok(portmem_opencl_context_get_native(test_context(), &ours, &device));
    cl_command_queue elsewhere = clCreateCommandQueue(foreign, device, 0, NULL);
    cl_command_queue unordered =
        clCreateCommandQueue(ours, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    portmem_queue *queue;
    expect_refusal(portmem_opencl_queue_wrap(test_context(), elsewhere, &queue),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "another OpenCL context");
    expect_refusal(portmem_opencl_queue_wrap(test_context(), unordered, &queue),
                   PORTMEM_ERROR_UNSUPPORTED, "out-of-order");
    clReleaseCommandQueue(elsewhere);
    clReleaseCommandQueue(unordered);
    clReleaseContext(foreign);
}

/* A CPU device cannot allocate this much. But its kernels use a host pointer as it is, so a small
 * cl_mem at the start of a sparse mapping reaches all of the mapping. */
Test(native, views_may_pass_2_to_the_32_elements) {
    portmem_device_info info = PORTMEM_DEVICE_INFO();
    assert_ok(portmem_context_get_device(test_context(), &info));
    if (info.kind != PORTMEM_DEVICE_CPU)
        cr_skip_test("%s is no CPU", info.name);
    size_t bytes = (size_t)20 << 30;
    char *sparse = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert_neq(sparse, MAP_FAILED);
    cl_context context;
    cl_device_id device;
    portmem_buffer buffer;
    assert_ok(portmem_opencl_context_get_native(test_context(), &context, &device));
    cl_mem memory = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4096, sparse, NULL);
    assert_ok(portmem_opencl_buffer_wrap(test_context(), memory, bytes, &buffer));
    check_far_views_in_host(buffer, sparse);
    clReleaseMemObject(memory);
    munmap(sparse, bytes);
}
