/* Devices and their limits. These calls are thread-safe. */
#ifndef PORTMEM_DEVICE_H
#define PORTMEM_DEVICE_H

#include <portmem/core.h>

typedef int32_t portmem_backend;
enum {
    PORTMEM_BACKEND_CUDA = 1,
    PORTMEM_BACKEND_OPENCL = 2
};

typedef int32_t portmem_device_kind;
enum {
    PORTMEM_DEVICE_GPU = 1,
    PORTMEM_DEVICE_CPU = 2,
    PORTMEM_DEVICE_OTHER = 3
};

/* All that the planner knows of a device, in CUDA's words: a block is an OpenCL work-group, shared
 * memory is local memory, and a multiprocessor (SM) is a compute unit. A figure that the driver
 * does not tell is 0. */
typedef struct portmem_device_info {
    uint32_t struct_size;
    portmem_backend backend;
    portmem_device_kind kind;
    uint32_t multiprocessors;
    char id[32]; /* "cuda:0", "opencl:1" */
    char name[128];
    char driver_version[128];
    uint64_t global_memory_bytes;
    uint64_t max_allocation_bytes;
    uint64_t cache_bytes; /* the last level */
    uint64_t memory_bytes_per_second;
    uint64_t shared_bytes_per_block;
    uint64_t shared_bytes_per_block_opt_in;
    uint64_t shared_bytes_per_sm;
    uint64_t max_grid_blocks; /* along x */
    uint32_t max_threads_per_block;
    uint32_t max_threads_per_sm;
    uint32_t max_blocks_per_sm;
    uint32_t registers_per_block;
    uint32_t registers_per_sm;
    uint32_t warp_size;
    uint32_t vector_width; /* floats in a native vector */
    uint32_t clock_mhz;
    uint32_t capability_major; /* NVIDIA's compute capability */
    uint32_t capability_minor;
    uint32_t has_f64;
    uint32_t has_watchdog; /* long launches are killed, to keep a display alive */
    uint32_t shares_host_memory;
    uint32_t reserved;
    /* Of a GPU with no compute capability: AMD's target, such as "gfx90a" or "gfx1100"; or Intel's
     * family: "gen9", "gen11", "xe-lp", "xe-hpg", "xe-hpc" or "xe2". Of a CPU, "zen4" for AMD's
     * from Zen 4 on, whose bf16 dot product is then used. Empty if it is not known. */
    char architecture[32];
} portmem_device_info;
#define PORTMEM_DEVICE_INFO(...) PORTMEM_STRUCT(portmem_device_info, __VA_ARGS__)

/* "cuda" or "opencl"; NULL for any other value. */
PORTMEM_API const char *portmem_backend_name(portmem_backend backend);

/* How many devices a backend has. With none, `count` is 0 and the call says why: it fails with
 * PORTMEM_ERROR_UNSUPPORTED if this build lacks the backend, else with PORTMEM_ERROR_NO_DEVICE. */
PORTMEM_API portmem_status portmem_device_count(portmem_backend backend, uint32_t *count);

PORTMEM_API portmem_status portmem_device_get_info(portmem_backend backend, uint32_t index,
                                                   portmem_device_info *info);

/* Well-known cards whose limits are built in, in every build, to plan for one that is absent. The
 * names are such as "h100"; NULL past the last. */
PORTMEM_API const char *portmem_device_builtin_name(uint32_t index);

/* `name` is one of those, or any usual spelling, such as "NVIDIA GeForce RTX 3090" or "A100 80GB".
 * An unknown name is an error that lists the known ones. The memory is what a driver shows. */
PORTMEM_API portmem_status portmem_device_get_builtin(const char *name, portmem_device_info *info);

/* Fills the limits that follow from a compute capability or an architecture, where they are 0. */
PORTMEM_API portmem_status portmem_device_complete(portmem_device_info *info);

#endif
