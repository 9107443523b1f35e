/* Runs kernels: one block at a time, and its threads in turn, each up to its next barrier. */
#ifndef TESTS_CUDA_DRIVER_EXECUTION_H
#define TESTS_CUDA_DRIVER_EXECUTION_H

#include "tests/cuda_driver/driver.h"
#include "tests/cuda_driver/runtime.h"

typedef struct launch {
    const emulated_kernel *kernel;
    const char *name;
    void *const *arguments;
    uint32_t blocks, threads, shared_bytes;
    CUcontext context;
    uint64_t enqueued;
} launch;

/* blocks.c */
extern emulated_runtime runtime;
CUresult run_launch(const launch *running);
/* Ends the launch, from within one of its threads. */
_Noreturn void thread_fault(CUresult code, const void *site, const char *format, ...) PM_PRINTF(3);
/* Waits for the thread's warp. A lane may write for the others before it, and read after it, if
 * it keeps two copies and takes the one that warp_side() names beforehand. */
void meet_warp(void);
uint32_t warp_side(void);

/* async_copies.c */
void forget_copies(uint32_t thread);
void copy_async(void *shared, const void *global, int is_present, const void *site);
void commit_copies(void);
void wait_for_copies(unsigned newest);

/* matrices.c */
void load_matrices(unsigned *words, const void *row, unsigned count, int is_transposed,
                   const void *site);
void mma(emulated_type type, float *sums, const unsigned *a, const unsigned *b);

/* fibers.c. A fiber's function never returns: it yields for the last time. */
void fiber_prepare(uint32_t thread, void (*function)(void));
void fiber_resume(uint32_t thread);
void fiber_yield(void);
extern uintptr_t fiber_stack; /* of the running fiber */
#define FIBER_STACK_BYTES ((size_t)128 << 10)

/* accesses.c */
void watch_launch(const launch *running);
void watch_block(void);
void watch_barrier(void);
/* `round` counts the times that the thread's warp has met since the last barrier. */
void watch_thread(uint32_t thread, uint32_t round);
void watch_load(const void *address, unsigned bytes, const void *site);
void watch_store(const void *address, unsigned bytes, const void *site);
void watch_touch(const void *address, unsigned long bytes, int is_store, const void *site);
/* For an instruction that takes only shared memory, or only global memory. */
void watch_space(const void *address, bool is_shared, const char *instruction, const void *site);

/* counts.c */
extern bool is_counting;
extern uint32_t max_counted_blocks;
void count_access(const void *site, bool is_shared, bool is_store, uintptr_t address,
                  uint32_t bytes);
/* The warp has reached a barrier, or its end. */
void count_warp(void);

#endif
