/* cp.async. A copy poisons its target when it starts, and is done only when it is waited for. Both
 * moments count as stores, so a barrier must come before the first and after the second. */
#include "tests/cuda_driver/execution.h"
#include "tests/cuda_driver/memory.h"

#include <string.h>

#define COPY_BYTES 16
#define MAX_PENDING 128

typedef struct pending_copy {
    void *shared;
    const void *global; /* NULL for zeros */
    const void *site;
    uint32_t group;
} pending_copy;

typedef struct copy_queue {
    uint32_t started, done, groups;
    pending_copy copies[MAX_PENDING];
} copy_queue;

static copy_queue queues[MAX_THREADS];

void forget_copies(uint32_t thread) {
    queues[thread].started = queues[thread].done = queues[thread].groups = 0;
}

void copy_async(void *shared, const void *global, int is_present, const void *site) {
    copy_queue *queue = &queues[runtime.thread];
    if (queue->started - queue->done == MAX_PENDING)
        thread_fault(CUDA_ERROR_LAUNCH_FAILED, site, "more than %d copies are pending",
                     MAX_PENDING);
    if ((uintptr_t)global % COPY_BYTES != 0)
        thread_fault(CUDA_ERROR_MISALIGNED_ADDRESS, site, "cp.async from %p is misaligned", global);
    watch_space(shared, true, "cp.async", site);
    watch_store(shared, COPY_BYTES, site);
    if (is_present) {
        watch_space(global, false, "cp.async", site);
        watch_load(global, COPY_BYTES, site);
    }
    memset(shared, POISON, COPY_BYTES);
    queue->copies[queue->started++ % MAX_PENDING] =
        (pending_copy){shared, is_present ? global : NULL, site, queue->groups};
}

void commit_copies(void) {
    queues[runtime.thread].groups++;
}

void wait_for_copies(unsigned newest) {
    copy_queue *queue = &queues[runtime.thread];
    for (; queue->done != queue->started; queue->done++) {
        const pending_copy *copy = &queue->copies[queue->done % MAX_PENDING];
        if (copy->group + newest >= queue->groups)
            return;
        watch_touch(copy->shared, COPY_BYTES, true, copy->site);
        if (copy->global)
            memcpy(copy->shared, copy->global, COPY_BYTES);
        else
            memset(copy->shared, 0, COPY_BYTES);
    }
}
