/* Reservations, pages and mappings. Pages are ranges of one file in memory, so that their contents
 * follow them from one address to another. As on a card, unmapping waits for nothing. */
#include "tests/cuda_driver/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)2 << 20)
#define MISUSE(...) REPORT(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

typedef struct page {
    CUcontext context;
    off_t file_offset;
    size_t bytes;
    uint32_t mappings;
    bool is_released;
    bool is_filled[];
} page;

typedef struct reservation {
    uintptr_t start;
    size_t bytes;
    size_t mappings;
    void *host_pages;
    struct reservation *next;
} reservation;

static reservation *reservations;
static int file = -1;
static off_t file_bytes;

static void *map_nothing(void *at, size_t bytes) {
    return mmap(at, bytes, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

/* The link to the reservation that holds all of a range; it is NULL if none does. */
static reservation **find_reservation(uintptr_t start, size_t bytes) {
    reservation **link = &reservations;
    while (*link && (start < (*link)->start || start + bytes > (*link)->start + (*link)->bytes))
        link = &(*link)->next;
    return link;
}

static CUresult check_size(size_t bytes, const char *function) {
    return bytes > 0 && bytes % PAGE_BYTES == 0
               ? CUDA_SUCCESS
               : MISUSE("%s is given %zu bytes, which is no multiple of a page", function, bytes);
}

static CUresult check_properties(const CUmemAllocationProp *properties) {
    if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        !context_of_device(properties->location.id))
        return MISUSE("a page must be pinned on a device");
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option) {
    ENTER(NEEDS_INIT);
    *granularity = PAGE_BYTES;
    return check_properties(prop);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
    ENTER(NEEDS_INIT);
    TRY(check_size(size, __func__));
    if (flags != 0 || (alignment != 0 && alignment != PAGE_BYTES))
        return MISUSE("cuMemAddressReserve is given flags, or an alignment that is not a page");
    void *host_pages = size < SIZE_MAX / 2 ? map_nothing(NULL, size + PAGE_BYTES) : MAP_FAILED;
    if (host_pages == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *ptr = ((uintptr_t)host_pages + PAGE_BYTES) / PAGE_BYTES * PAGE_BYTES;
    reservation *added = zeroed(sizeof *added);
    *added = (reservation){*ptr, size, 0, host_pages, reservations};
    reservations = added;
    usage.reservations++;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
    ENTER(NEEDS_INIT);
    reservation **link = find_reservation(ptr, size), *freed = *link;
    if (!freed || freed->bytes != size || freed->mappings > 0)
        return MISUSE("cuMemAddressFree needs one whole reservation, with nothing mapped");
    munmap(freed->host_pages, size + PAGE_BYTES);
    *link = freed->next;
    free(freed);
    usage.reservations--;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags) {
    ENTER(NEEDS_NO_CAPTURE);
    TRY(check_size(size, __func__));
    TRY(check_properties(prop));
    CUcontext context = context_of_device(prop->location.id);
    TRY(memory_take(context, size));
    if (file < 0)
        file = memfd_create("device pages", MFD_CLOEXEC);
    if (ftruncate(file, file_bytes + (off_t)size) != 0) {
        memory_give_back(context, size);
        return REPORT(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for a page");
    }
    page *created = zeroed(sizeof *created + size / GRANULE_BYTES);
    created->context = context;
    created->file_offset = file_bytes;
    created->bytes = size;
    file_bytes += (off_t)size;
    *handle = (uintptr_t)created;
    usage.pages++;
    return CUDA_SUCCESS;
}

static void free_if_unused(page *memory) {
    if (!memory->is_released || memory->mappings > 0)
        return;
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, memory->file_offset,
              (off_t)memory->bytes);
    memory_give_back(memory->context, memory->bytes);
    free(memory);
    usage.pages--;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_INIT);
    page *released = host_pointer(handle);
    released->is_released = true;
    free_if_unused(released);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    ENTER(NEEDS_INIT);
    page *mapped = host_pointer(handle);
    reservation *within = *find_reservation(ptr, size);
    if (!within || ptr % PAGE_BYTES != 0 || size != mapped->bytes || offset != 0 || flags != 0)
        return MISUSE("cuMemMap needs a whole page, and an aligned place in a reservation");
    for (size_t at = 0; at < size; at += PAGE_BYTES)
        if (region_find(ptr + at))
            return MISUSE("cuMemMap is given a range that is mapped already");
    if (mmap(host_pointer(ptr), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
             mapped->file_offset) == MAP_FAILED)
        return REPORT(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map a page");
    region_add(&(region){ptr, size, mapped->context, UINT64_MAX, mapped->is_filled, mapped});
    mapped->mappings++;
    within->mappings++;
    usage.mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
    ENTER(NEEDS_INIT);
    for (uintptr_t at = ptr; at < ptr + size;) {
        region *mapping = region_find(at);
        if (!mapping || !mapping->page || mapping->start != at || at + mapping->bytes > ptr + size)
            return MISUSE("cuMemSetAccess needs whole mappings");
        if (count != 1 || desc->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
            desc->location.id != mapping->context->handle ||
            desc->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            return MISUSE("only full access for a page's own device is emulated");
        if (mapping->usable_from == UINT64_MAX)
            mapping->usable_from = next_moment();
        at += mapping->bytes;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
    ENTER(NEEDS_INIT);
    region *mapping = region_find(ptr);
    reservation *within = *find_reservation(ptr, size);
    if (!within || !mapping || mapping->start != ptr || mapping->bytes != size)
        return MISUSE("cuMemUnmap needs one whole mapping");
    map_nothing(host_pointer(ptr), size);
    mapping->page->mappings--;
    free_if_unused(mapping->page);
    region_remove(mapping);
    within->mappings--;
    usage.mappings--;
    return CUDA_SUCCESS;
}
