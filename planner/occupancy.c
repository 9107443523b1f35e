#include "planner/occupancy.h"

#include "base/arithmetic.h"

#include <stddef.h>

#define WARP_THREADS 32
#define MAX_BLOCK_THREADS 1024
#define UNLIMITED UINT32_MAX

/* In rising order. */
static const pm_architecture architectures[] = {
    {2, 0, 48, 8, 0, 48, 48, 32768, 32768, 63, 2},
    {3, 0, 64, 16, 0, 48, 48, 65536, 65536, 63, 4},
    {3, 2, 64, 16, 0, 48, 48, 65536, 32768, 255, 4},
    {3, 5, 64, 16, 0, 48, 48, 65536, 65536, 255, 4},
    {3, 7, 64, 16, 0, 112, 48, 131072, 65536, 255, 4},
    {5, 0, 64, 32, 0, 64, 48, 65536, 65536, 255, 4},
    {5, 2, 64, 32, 0, 96, 48, 65536, 65536, 255, 4},
    {5, 3, 64, 32, 0, 64, 48, 65536, 32768, 255, 4},
    {6, 0, 64, 32, 0, 64, 48, 65536, 65536, 255, 2},
    {6, 1, 64, 32, 0, 96, 48, 65536, 65536, 255, 4},
    {6, 2, 64, 32, 0, 64, 48, 65536, 32768, 255, 4},
    {7, 0, 64, 32, 0, 96, 96, 65536, 65536, 255, 4},
    {7, 5, 32, 16, 0, 64, 64, 65536, 65536, 255, 4},
    {8, 0, 64, 32, 0, 164, 163, 65536, 65536, 255, 4},
    {8, 6, 48, 16, 0, 100, 99, 65536, 65536, 255, 4},
    {8, 7, 48, 16, 0, 164, 163, 65536, 65536, 255, 4},
    {8, 9, 48, 24, 0, 100, 99, 65536, 65536, 255, 4},
    {9, 0, 64, 32, 64, 228, 227, 65536, 65536, 255, 4},
    {10, 0, 64, 32, 64, 228, 227, 65536, 65536, 255, 4},
    {10, 1, 48, 24, 24, 228, 227, 65536, 65536, 255, 4},
    {10, 3, 64, 32, 64, 228, 227, 65536, 65536, 255, 4},
    {11, 0, 48, 24, 24, 228, 227, 65536, 65536, 255, 4},
    {12, 0, 48, 24, 24, 100, 99, 65536, 65536, 255, 4},
};

const pm_architecture *pm_architecture_find(uint32_t major, uint32_t minor) {
    for (size_t i = PM_COUNT(architectures); i-- > 0;) {
        const pm_architecture *known = &architectures[i];
        if (known->major < major || (known->major == major && known->minor <= minor))
            return known;
    }
    return NULL;
}

#define FILL(field, value) ((field) = (field) ? (field) : (value))

void pm_device_complete(portmem_device_info *device) {
    const pm_architecture *known =
        pm_architecture_find(device->capability_major, device->capability_minor);
    if (!known)
        return;
    FILL(device->warp_size, WARP_THREADS);
    FILL(device->max_threads_per_block, MAX_BLOCK_THREADS);
    FILL(device->max_threads_per_sm, known->warps_per_sm * WARP_THREADS);
    FILL(device->max_blocks_per_sm, known->blocks_per_sm);
    FILL(device->registers_per_block, known->registers_per_block);
    FILL(device->registers_per_sm, known->registers_per_sm);
    FILL(device->shared_bytes_per_block, PM_KIB(48));
    FILL(device->shared_bytes_per_block_opt_in, PM_KIB(known->shared_kib_opt_in));
    FILL(device->shared_bytes_per_sm, PM_KIB(known->shared_kib_per_sm));
    FILL(device->max_grid_blocks, known->major < 3 ? UINT16_MAX : INT32_MAX);
}

static int64_t register_unit(const pm_architecture *known, uint32_t registers) {
    if (known->major > 2)
        return 256;
    bool is_coarse = registers > 16 && registers < 48 && (registers % 8 == 5 || registers % 8 == 6);
    return is_coarse ? 128 : 64;
}

static uint32_t blocks_in_partitions(const portmem_device_info *device, int64_t partitions,
                                     int64_t warps, int64_t registers_per_warp) {
    if (pm_round_up(warps, partitions) * registers_per_warp > device->registers_per_block)
        return 0;
    return (uint32_t)(device->registers_per_sm / partitions / registers_per_warp * partitions /
                      warps);
}

static uint32_t blocks_by_registers(const portmem_device_info *device, const pm_architecture *known,
                                    int64_t warps, uint32_t registers) {
    if (registers == 0)
        return UNLIMITED;
    if (registers > known->registers_per_thread)
        return 0;
    int64_t per_warp = pm_round_up(registers * WARP_THREADS, register_unit(known, registers));
    /* Capability 6.0 refuses what the rest of its family, with four partitions, cannot run. */
    if (known->major == 6 && blocks_in_partitions(device, 4, warps, per_warp) == 0)
        return 0;
    return blocks_in_partitions(device, known->partitions, warps, per_warp);
}

static uint32_t blocks_by_shared(const portmem_device_info *device, uint64_t bytes) {
    if (bytes > device->shared_bytes_per_block && bytes > device->shared_bytes_per_block_opt_in)
        return 0;
    uint32_t major = device->capability_major;
    int64_t reserved = major >= 8 ? 1024 : 0;
    int64_t taken = pm_round_up((int64_t)bytes + reserved, major >= 3 && major < 8 ? 256 : 128);
    return taken > 0 ? (uint32_t)(device->shared_bytes_per_sm / (uint64_t)taken) : UNLIMITED;
}

bool pm_occupancy_find(const portmem_device_info *device, const pm_block_needs *needs,
                       pm_occupancy *occupancy) {
    const pm_architecture *known =
        pm_architecture_find(device->capability_major, device->capability_minor);
    if (!known)
        return false;
    portmem_device_info limits = *device;
    pm_device_complete(&limits);
    uint32_t warps = (uint32_t)pm_max(1, pm_ceil_div(needs->threads, WARP_THREADS));
    uint32_t warps_per_sm = (uint32_t)pm_ceil_div(limits.max_threads_per_sm, WARP_THREADS);
    bool has_threads = needs->threads > 0 && needs->threads <= limits.max_threads_per_block;

    uint32_t *allowed = occupancy->blocks_allowed;
    allowed[PM_RESOURCE_BLOCKS] = limits.max_blocks_per_sm;
    allowed[PM_RESOURCE_WARPS] = has_threads ? warps_per_sm / warps : 0;
    allowed[PM_RESOURCE_REGISTERS] = blocks_by_registers(&limits, known, warps, needs->registers);
    allowed[PM_RESOURCE_SHARED] = blocks_by_shared(&limits, needs->shared_bytes);
    allowed[PM_RESOURCE_BARRIERS] = known->barriers_per_sm && needs->barriers
                                        ? known->barriers_per_sm / needs->barriers
                                        : UNLIMITED;
    occupancy->blocks_per_sm = UNLIMITED;
    for (int resource = 0; resource < PM_RESOURCES; resource++)
        occupancy->blocks_per_sm = (uint32_t)pm_min(occupancy->blocks_per_sm, allowed[resource]);
    occupancy->warps_per_sm = occupancy->blocks_per_sm * warps;
    occupancy->fraction = (double)occupancy->warps_per_sm / warps_per_sm;
    return true;
}

uint32_t pm_register_cap(const portmem_device_info *device, uint32_t threads, uint32_t blocks) {
    const pm_architecture *known =
        pm_architecture_find(device->capability_major, device->capability_minor);
    if (!known || threads == 0)
        return 0;
    portmem_device_info limits = *device;
    pm_device_complete(&limits);
    int64_t warps = pm_ceil_div(threads, WARP_THREADS);
    int64_t share = limits.registers_per_sm / (warps * WARP_THREADS * pm_max(1, blocks));
    uint32_t registers = (uint32_t)pm_min(known->registers_per_thread, share);
    while (registers > 0 && blocks_by_registers(&limits, known, warps, registers) < blocks)
        registers--;
    return registers;
}
