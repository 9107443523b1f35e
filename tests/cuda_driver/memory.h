/* Device memory. Its addresses are host addresses, so that kernels can use them as they are.
 *
 * It is sparse: a granule takes host memory at its first use, when it is filled with NaNs. */
#ifndef TESTS_CUDA_DRIVER_MEMORY_H
#define TESTS_CUDA_DRIVER_MEMORY_H

#include "tests/cuda_driver/driver.h"

#define GRANULE_BYTES 4096
#define POISON 0xff

/* An allocation, or one mapping of a page. */
typedef struct region {
    uintptr_t start;
    uint64_t bytes;
    CUcontext context;
    uint64_t usable_from; /* a moment; UINT64_MAX until a mapping is given access */
    bool *is_filled;      /* for each granule */
    struct page *page;    /* NULL for an allocation */
} region;

static inline void *host_pointer(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The region that holds `address`, or NULL. */
region *region_find(uintptr_t address);
void region_add(const region *added);
void region_remove(region *removed);

/* Why work on `context`, enqueued at a moment, may not touch these bytes; or NULL. With `fills`, it
 * also makes them ready. */
const char *memory_check(CUcontext context, uint64_t enqueued, uintptr_t address, uint64_t bytes,
                         bool fills);

/* Takes from the device's memory, or gives back. */
CUresult memory_take(CUcontext context, uint64_t bytes);
void memory_give_back(CUcontext context, uint64_t bytes);

#endif
