#include "planner/builtin_devices.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "planner/occupancy.h"

#include <stdio.h>
#include <string.h>

/* Memory is the card's nominal size: a driver keeps a little of it. */
typedef struct card {
    const char *name;
    const char *model;
    uint32_t major, minor;
    uint32_t multiprocessors;
    uint32_t clock_mhz;
    uint32_t memory_mib;
    uint32_t cache_kib;
    uint32_t gigabytes_per_second;
    uint32_t drives_display;
} card;

static const card cards[] = {
    {"gtx570", "GeForce GTX 570", 2, 0, 15, 1464, 1280, 640, 152, 1},
    {"gtx960", "GeForce GTX 960", 5, 2, 8, 1178, 2048, 1024, 112, 1},
    {"gtx1080ti", "GeForce GTX 1080 Ti", 6, 1, 28, 1582, 11264, 2816, 484, 1},
    {"v100", "Tesla V100-SXM2-16GB", 7, 0, 80, 1530, 16384, 6144, 900, 0},
    {"t4", "Tesla T4", 7, 5, 40, 1590, 16384, 4096, 320, 0},
    {"a100", "NVIDIA A100-SXM4-40GB", 8, 0, 108, 1410, 40960, 40960, 1555, 0},
    {"rtx3080", "NVIDIA GeForce RTX 3080", 8, 6, 68, 1710, 10240, 5120, 760, 1},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 8, 6, 82, 1695, 24576, 6144, 936, 1},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 8, 9, 128, 2520, 24576, 73728, 1008, 1},
    {"h100", "NVIDIA H100 80GB HBM3", 9, 0, 132, 1980, 81920, 51200, 3352, 0},
    {"b200", "NVIDIA B200", 10, 0, 148, 1965, 184320, 129536, 7672, 0},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 12, 0, 170, 2407, 32768, 98304, 1792, 1},
};

/* As OpenCL sees them, so Intel's compute units are vector engines. By default AMD's driver keeps
 * a block to 256 threads, and an allocation to 85% of the memory. */
static const portmem_device_info opencl_cards[] = {
    {.id = "mi210",
     .name = "AMD Instinct MI210",
     .multiprocessors = 104,
     .global_memory_bytes = PM_GIB(64),
     .max_allocation_bytes = PM_GIB(64) / 100 * 85,
     .cache_bytes = PM_MIB(8),
     .memory_bytes_per_second = UINT64_C(1638400000000),
     .shared_bytes_per_block = PM_KIB(64),
     .shared_bytes_per_sm = PM_KIB(64),
     .max_threads_per_block = 256,
     .warp_size = 64,
     .clock_mhz = 1700,
     .has_f64 = 1},
    {.id = "a770",
     .name = "Intel Arc A770 16GB",
     .multiprocessors = 512,
     .global_memory_bytes = PM_GIB(16),
     .max_allocation_bytes = UINT64_C(4294959104),
     .cache_bytes = PM_MIB(16),
     .memory_bytes_per_second = UINT64_C(560000000000),
     .shared_bytes_per_block = PM_KIB(64),
     .max_threads_per_block = 1024,
     .clock_mhz = 2400},
};

const char *pm_builtin_device_name(uint32_t index) {
    if (index < PM_COUNT(cards))
        return cards[index].name;
    size_t other = index - PM_COUNT(cards);
    return other < PM_COUNT(opencl_cards) ? opencl_cards[other].id : NULL;
}

static void describe(const card *known, portmem_device_info *info) {
    *info = PORTMEM_DEVICE_INFO(.backend = PORTMEM_BACKEND_CUDA, .kind = PORTMEM_DEVICE_GPU,
                                .multiprocessors = known->multiprocessors,
                                .global_memory_bytes = PM_MIB(known->memory_mib),
                                .max_allocation_bytes = PM_MIB(known->memory_mib),
                                .cache_bytes = PM_KIB(known->cache_kib),
                                .memory_bytes_per_second =
                                    known->gigabytes_per_second * UINT64_C(1000000000),
                                .vector_width = 1, .clock_mhz = known->clock_mhz,
                                .capability_major = known->major, .capability_minor = known->minor,
                                .has_f64 = 1, .has_watchdog = known->drives_display);
    snprintf(info->id, sizeof info->id, "%s", known->name);
    snprintf(info->name, sizeof info->name, "%s", known->model);
    pm_device_complete(info);
}

static void describe_opencl(const portmem_device_info *known, portmem_device_info *info) {
    *info = *known;
    info->struct_size = sizeof *info;
    info->backend = PORTMEM_BACKEND_OPENCL;
    info->kind = PORTMEM_DEVICE_GPU;
    info->vector_width = 1;
    info->has_watchdog = 1; /* as the OpenCL backend assumes of any GPU */
}

portmem_status pm_builtin_device(const char *name, portmem_device_info *info) {
    char names[16 * (PM_COUNT(cards) + PM_COUNT(opencl_cards))] = "";
    const char *known;
    for (uint32_t i = 0; (known = pm_builtin_device_name(i)); i++) {
        if (strcmp(name, known) == 0) {
            if (i < PM_COUNT(cards))
                describe(&cards[i], info);
            else
                describe_opencl(&opencl_cards[i - PM_COUNT(cards)], info);
            return PORTMEM_OK;
        }
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", known);
    }
    return PM_INVALID("\"%s\" is no built-in device; these are: %s", name, names);
}
