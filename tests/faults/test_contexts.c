/* Faults while contexts, queues and buffers come and go. */
#include "tests/faults/sweep.h"

#include <portmem/cuda.h>
#include <portmem/opencl.h>
#include <stdio.h>

#define MIB ((uint64_t)1 << 20)
#define BYTES 1024

/* A limit that could not be read must not pass for 0. */
static void create(story *s) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    faults_start();
    story_open(s, NULL);
    STEP(portmem_context_get_device(s->context, &device));
    const unsigned char *bytes = (const unsigned char *)&device;
    for (size_t i = 0; i < sizeof device; i++)
        s->result[i] = bytes[i];
}

Test(contexts, creating) {
    sweep(create);
}

static int count_bytes(void *total, const char *text, size_t length) {
    *(size_t *)total += length;
    return 0;
}

static void pass_between_queues(story *s) {
    story_open(s, &PORTMEM_CONTEXT_OPTIONS(.record_events = UINT64_MAX));
    faults_start();
    portmem_queue *second = NULL;
    portmem_operand first = story_upload(s, BYTES), copy = {0}, large = {0};
    portmem_buffer_options dedicated = PORTMEM_BUFFER_OPTIONS(.flags = PORTMEM_BUFFER_DEDICATED);
    STEP(portmem_queue_create(s->context, &second));
    STEP(portmem_host_allocate(s->context, BYTES, &s->host_memory));
    STEP(portmem_buffer_allocate_with(second, BYTES, &dedicated, &copy.buffer));
    STEP(portmem_buffer_use_on(second, first.buffer));
    STEP(portmem_queue_wait(second, s->queue));
    STEP(portmem_buffer_copy(second, copy, first, BYTES));
    STEP(portmem_buffer_free(s->queue, first.buffer));
    for (uint64_t size = 3 * MIB; size < 9 * MIB; size *= 2) {
        STEP(portmem_buffer_allocate(s->queue, size, "large", &large.buffer));
        STEP(portmem_buffer_free(second, large.buffer));
    }
    STEP(portmem_pool_step(s->context, 1));
    STEP(portmem_pool_get_stats(s->context, &PORTMEM_POOL_STATS()));
    STEP(portmem_pool_export(s->context, PORTMEM_EXPORT_TRACE, count_bytes, &(size_t){0}));
    STEP(portmem_pool_export(s->context, PORTMEM_EXPORT_SNAPSHOT, count_bytes, &(size_t){0}));
    STEP(portmem_pool_trim(s->context, 0));
    STEP(portmem_buffer_read_async(second, s->host_memory, copy, BYTES));
    STEP(portmem_queue_destroy(second));
    if (step_is_due())
        memcpy(s->result, s->host_memory, BYTES);
}

Test(contexts, passing_buffers_between_queues) {
    sweep(pass_between_queues);
}

static void adopt_opencl(portmem_context *owner, story *s, portmem_operand *operand) {
    struct _cl_context *native = NULL;
    struct _cl_device_id *device = NULL;
    struct _cl_command_queue *queue = NULL;
    struct _cl_mem *memory = NULL;
    STEP(portmem_opencl_context_get_native(owner, &native, &device));
    STEP(portmem_opencl_queue_get_native(portmem_context_queue(owner), &queue));
    STEP(portmem_opencl_buffer_get_sub_buffer(owner, operand->buffer, &memory));
    STEP(portmem_opencl_context_adopt(native, device, NULL, &s->context));
    STEP(portmem_opencl_queue_wrap(s->context, queue, &s->queue));
    STEP(portmem_opencl_buffer_wrap(s->context, memory, BYTES, &operand->buffer));
}

static void adopt_cuda(portmem_context *owner, story *s, portmem_operand *operand) {
    struct CUctx_st *native = NULL;
    struct CUstream_st *stream = NULL;
    void *pointer = NULL, *scratch = NULL;
    STEP(portmem_cuda_context_get_native(owner, &native));
    STEP(portmem_cuda_queue_get_native(portmem_context_queue(owner), &stream));
    STEP(portmem_cuda_buffer_get_native(owner, operand->buffer, &pointer));
    STEP(portmem_cuda_context_adopt(native, NULL, &s->context));
    STEP(portmem_cuda_queue_wrap(s->context, stream, &s->queue));
    STEP(portmem_cuda_buffer_wrap(s->context, pointer, BYTES, &operand->buffer));
    STEP(portmem_cuda_allocate(s->queue, BYTES, NULL, &scratch));
    STEP(portmem_cuda_free(s->queue, scratch));
}

static void adopt(story *s) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    story_open(s, NULL);
    portmem_operand operand = story_upload(s, BYTES);
    portmem_context *owner = s->context;
    s->context = NULL;
    STEP(portmem_context_get_device(owner, &device));
    faults_start();
    (device.backend == PORTMEM_BACKEND_CUDA ? adopt_cuda : adopt_opencl)(owner, s, &operand);
    STEP(portmem_buffer_read(s->queue, s->result, operand, BYTES));
    portmem_context_destroy(s->context);
    s->context = owner;
}

Test(contexts, adopting_native_handles) {
    sweep(adopt);
}

/* A process lists its devices once, so a sweep never meets these calls. */
static void fail_first_listing(int64_t successes) {
    portmem_context *context;
    driver_watch();
    fault_plan(FAULT_DRIVER_NO_MEMORY, successes);
    cr_assert_neq(portmem_context_create(NULL, &context), PORTMEM_OK);
    cr_assert(strstr(portmem_last_error(), fault_struck()), "%s", portmem_last_error());
    cr_assert_eq(host_blocks_held() + driver_objects_held(), 0);
}

Test(contexts, the_first_call_of_the_driver) {
    fail_first_listing(0);
}

Test(contexts, the_second_call_of_the_driver) {
    fail_first_listing(1);
}

static void copy_between_host_buffers(story *s) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    portmem_operand from = {0}, to = {0};
    story_open(s, NULL);
    STEP(portmem_context_get_device(s->context, &device));
    faults_start();
    if (device.shares_host_memory) {
        STEP(portmem_host_buffer_wrap(s->context, story_input, BYTES, PORTMEM_HOST_READ_ONLY,
                                      &from.buffer));
        STEP(portmem_host_buffer_wrap(s->context, s->result, BYTES, 0, &to.buffer));
        STEP(portmem_buffer_copy(s->queue, to, from, BYTES));
        STEP(portmem_buffer_free(s->queue, to.buffer));
        STEP(portmem_queue_finish(s->queue));
    } else {
        from = story_upload(s, BYTES);
        STEP(portmem_buffer_read(s->queue, s->result, from, BYTES));
    }
}

Test(contexts, computing_on_host_memory_where_the_device_can) {
    sweep(copy_between_host_buffers);
}
