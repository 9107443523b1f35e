/* The interface between the driver and a kernel that was compiled for the host. C and C++. */
#ifndef TESTS_CUDA_DRIVER_RUNTIME_H
#define TESTS_CUDA_DRIVER_RUNTIME_H

#define WARP_LANES 32
#define MAX_THREADS 1024
#define MAX_SHARED_BYTES (256 * 1024)
#define MAX_ARGUMENTS 32
#define MAX_EXCHANGE_BYTES 64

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
