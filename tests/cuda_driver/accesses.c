/* Checks each load and store of a kernel: its bounds, its alignment, and races in shared memory. */
#include "tests/cuda_driver/execution.h"
#include "tests/cuda_driver/memory.h"

#include <dlfcn.h>
#include <string.h>

#define UNIT_BYTES 2 /* the smallest element; races are found per unit */
#define RECENT_REGIONS 64
#define RECENT_SHIFT 21

/* A mark names a thread, and a stretch of its run: the block's `since_barrier`, plus MAX_THREADS
 * for each round of its warp, plus its index. Marks from before the last barrier are all smaller.
 */
static uint32_t written_by[MAX_SHARED_BYTES / UNIT_BYTES];
static uint32_t read_by[MAX_SHARED_BYTES / UNIT_BYTES]; /* the first reader */
static uint32_t since_barrier, own_mark, highest_mark;

static const launch *current;
static uintptr_t shared_start;
static uint32_t shared_bytes;
static region recent[RECENT_REGIONS]; /* that the launch may use */

void watch_launch(const launch *running) {
    current = running;
    shared_start = (uintptr_t)running->kernel->shared_memory;
    shared_bytes = running->shared_bytes;
    memset(recent, 0, sizeof recent);
}

void watch_block(void) {
    memset(host_pointer(shared_start), POISON, shared_bytes);
    if (highest_mark > UINT32_MAX / 4) {
        memset(written_by, 0, sizeof written_by);
        memset(read_by, 0, sizeof read_by);
        highest_mark = 0;
    }
}

void watch_barrier(void) {
    since_barrier = (highest_mark / MAX_THREADS + 1) * MAX_THREADS;
}

void watch_thread(uint32_t thread, uint32_t round) {
    own_mark = since_barrier + round * MAX_THREADS + thread;
    if (own_mark > highest_mark)
        highest_mark = own_mark;
}

static const char *verb(bool is_store) {
    return is_store ? "store" : "load";
}

/* Another thread's access races with this one, unless their warp has met in between. */
__attribute__((noinline)) static void check_mark(uint32_t mark, bool was_store, bool is_store,
                                                 uint32_t unit, const void *site) {
    uint32_t other = mark % MAX_THREADS;
    if (other / WARP_LANES == runtime.thread / WARP_LANES &&
        mark / MAX_THREADS != own_mark / MAX_THREADS)
        return;
    thread_fault(CUDA_ERROR_LAUNCH_FAILED, site,
                 "race in shared memory: a %s at byte %u, and a %s by thread %u, with no barrier "
                 "between them",
                 verb(is_store), unit * UNIT_BYTES, verb(was_store), other);
}

static inline bool is_recent_and_foreign(uint32_t mark) {
    return (mark >= since_barrier) & (mark != own_mark);
}

static inline void mark_unit(uint32_t unit, bool is_store, const void *site) {
    if (is_recent_and_foreign(written_by[unit]))
        check_mark(written_by[unit], true, is_store, unit, site);
    if (is_store && is_recent_and_foreign(read_by[unit]))
        check_mark(read_by[unit], false, is_store, unit, site);
    if (is_store)
        written_by[unit] = own_mark;
    else if (read_by[unit] < since_barrier)
        read_by[unit] = own_mark;
}

/* The load of a main loop, which decides the driver's speed: with no branch, it vectorises. False
 * if a closer look is needed. */
static inline bool mark_wide_load(size_t first) {
    uint32_t is_suspect = 0, own = own_mark, since = since_barrier;
    for (size_t i = 0; i < 16 / UNIT_BYTES; i++) {
        is_suspect |= written_by[first + i] >= since;
        read_by[first + i] = read_by[first + i] < since ? own : read_by[first + i];
    }
    return !is_suspect;
}

static inline void mark_shared(uintptr_t offset, uint64_t bytes, bool is_store, const void *site) {
    if (bytes == 16 && !is_store && mark_wide_load(offset / UNIT_BYTES))
        return;
    for (uint64_t unit = offset / UNIT_BYTES; unit * UNIT_BYTES < offset + bytes; unit++)
        mark_unit((uint32_t)unit, is_store, site);
}

/* A constant table lies in the kernel's own library. */
static bool is_constant(uintptr_t address) {
    Dl_info found, own;
    return dladdr(host_pointer(address), &found) && dladdr(current->kernel, &own) &&
           found.dli_fbase == own.dli_fbase;
}

/* Whether the access is to device memory. It does not return from a stray one. */
__attribute__((noinline)) static bool check_global(uintptr_t address, uint64_t bytes, bool is_store,
                                                   const void *site) {
    const char *fault = memory_check(current->context, current->enqueued, address, bytes, true);
    if (!fault) {
        recent[(address >> RECENT_SHIFT) % RECENT_REGIONS] = *region_find(address);
        return true;
    }
    if (address - shared_start < MAX_SHARED_BYTES || shared_start - address <= 16)
        thread_fault(CUDA_ERROR_ILLEGAL_ADDRESS, site,
                     "a %s of %u bytes at byte %lld is outside the %u bytes of shared memory",
                     verb(is_store), (unsigned)bytes, (long long)(address - shared_start),
                     shared_bytes);
    if (!is_store && is_constant(address))
        return false;
    thread_fault(CUDA_ERROR_ILLEGAL_ADDRESS, site, "a %s of %u bytes at %p %s", verb(is_store),
                 (unsigned)bytes, host_pointer(address), fault);
}

static inline bool is_within(uintptr_t offset, uint64_t bytes, uint64_t size) {
    return offset < size && bytes <= size - offset;
}

/* For aligned accesses, which stay within one granule. */
static inline bool is_known_global(uintptr_t address, uint32_t bytes) {
    const region *in = &recent[(address >> RECENT_SHIFT) % RECENT_REGIONS];
    uintptr_t offset = address - in->start;
    return is_within(offset, bytes, in->bytes) && in->is_filled[offset / GRANULE_BYTES];
}

__attribute__((always_inline)) static inline void watch(uintptr_t address, uint32_t bytes,
                                                        bool is_store, const void *site) {
    if (address & (bytes - 1))
        thread_fault(CUDA_ERROR_MISALIGNED_ADDRESS, site, "a %s of %u bytes at %p is misaligned",
                     verb(is_store), bytes, host_pointer(address));
    if (address - fiber_stack < FIBER_STACK_BYTES)
        return;
    bool is_shared = is_within(address - shared_start, bytes, shared_bytes);
    if (is_shared)
        mark_shared(address - shared_start, bytes, is_store, site);
    else if (!is_known_global(address, bytes) && !check_global(address, bytes, is_store, site))
        return;
    if (is_counting)
        count_access(site, is_shared, is_store, address, bytes);
}

void watch_load(const void *address, unsigned bytes, const void *site) {
    watch((uintptr_t)address, bytes, false, site);
}

void watch_store(const void *address, unsigned bytes, const void *site) {
    watch((uintptr_t)address, bytes, true, site);
}

void watch_touch(const void *address, unsigned long bytes, int is_store, const void *site) {
    uintptr_t start = (uintptr_t)address;
    if (is_within(start - shared_start, bytes, shared_bytes))
        mark_shared(start - shared_start, bytes, is_store, site);
    else if (!is_within(start - fiber_stack, bytes, FIBER_STACK_BYTES))
        check_global(start, bytes, is_store, site);
}

void watch_space(const void *address, bool is_shared, const char *instruction, const void *site) {
    if (is_within((uintptr_t)address - shared_start, 1, shared_bytes) != is_shared)
        thread_fault(CUDA_ERROR_ILLEGAL_ADDRESS, site, "%s at %p is outside %s memory", instruction,
                     address, is_shared ? "shared" : "global");
}
