/* The interface between the driver and a kernel that was compiled for the host. C and C++. */
#ifndef TESTS_CUDA_DRIVER_RUNTIME_H
#define TESTS_CUDA_DRIVER_RUNTIME_H

#define WARP_LANES 32
#define MAX_THREADS 1024
#define MAX_SHARED_BYTES (256 * 1024)
#define MAX_ARGUMENTS 32
#define MAX_EXCHANGE_BYTES 64

typedef enum emulated_type {
    EMULATED_F16,
    EMULATED_BF16,
    EMULATED_TF32
} emulated_type;

/* What the driver offers to the running thread. */
typedef struct emulated_runtime {
    unsigned thread, block, threads, blocks;
    /* Comes before each access to memory. `site` is the address of the kernel's code. */
    void (*load)(const void *address, unsigned bytes, const void *site);
    void (*store)(const void *address, unsigned bytes, const void *site);
    /* For accesses that need no alignment, such as the copy of a struct. */
    void (*touch)(const void *address, unsigned long bytes, int is_store, const void *site);
    void (*barrier)(int line);
    /* Waits for the whole warp, then gives every lane's `bytes`, in the order of lanes. Every
     * primitive that works across a warp can be built on it. With 0 bytes it is __syncwarp(). */
    void (*exchange)(const void *mine, unsigned bytes, void *all);
    /* As in kernels/ptx.h. */
    void (*copy_async)(void *shared, const void *global, int is_present, const void *site);
    void (*commit_copies)(void);
    void (*wait_for_copies)(unsigned newest);
    void (*load_matrices)(unsigned *words, const void *row, unsigned count, int is_transposed,
                          const void *site);
    void (*mma)(emulated_type type, float *sums, const unsigned *a, const unsigned *b);
} emulated_runtime;

/* What the compiled kernel offers, under the symbol `emulated_entry`. */
typedef struct emulated_kernel {
    const emulated_runtime **runtime;
    void *shared_memory;
    void (*run)(void *const *arguments);
    unsigned argument_count;
    unsigned argument_bytes[MAX_ARGUMENTS];
} emulated_kernel;

#endif
