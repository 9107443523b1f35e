#include "planner/simt/cost.h"

#include "base/arithmetic.h"
#include "planner/occupancy.h"

#include <math.h>

#define WARP 32.0
#define WARPS_PER_CYCLE 4.0 /* instructions that a multiprocessor issues */
#define LAUNCH_CYCLES 5000.0
#define LONE_WARP_CYCLES 1.3 /* for each instruction, with no other warp to fill its stalls */

/* For a device that does not tell. */
#define USUAL_CLOCK_MHZ 1000
#define USUAL_BYTES_PER_SM_CYCLE 8.0
#define USUAL_REGISTERS_PER_THREAD 200

#define WATCHDOG_LAUNCH_SECONDS 0.05
#define PROGRESS_LAUNCH_SECONDS 0.25

static double cycles_per_second(const portmem_device_info *device) {
    return 1e6 * (device->clock_mhz ? device->clock_mhz : USUAL_CLOCK_MHZ);
}

static int64_t count_sms(const portmem_device_info *device) {
    return pm_max(1, device->multiprocessors);
}

static double memory_cycles(double bytes, const portmem_device_info *device) {
    if (device->memory_bytes_per_second == 0)
        return bytes / (USUAL_BYTES_PER_SM_CYCLE * (double)count_sms(device));
    return bytes / (double)device->memory_bytes_per_second * cycles_per_second(device);
}

double pm_simt_transfer_cost(double bytes, const portmem_device_info *device) {
    return LAUNCH_CYCLES + memory_cycles(bytes, device);
}

/* Two limits that overlap: the larger counts most, but the other is never free. */
static double overlap(double a, double b) {
    return cbrt(a * a * a + b * b * b);
}

double pm_simt_lines_touched(double stride, portmem_dtype type) {
    return fmin(WARP, fmax(1.5, stride * pm_dtype_bytes(type) / 4 + 0.5));
}

double pm_simt_spill_factor(int32_t registers, const portmem_device_info *device) {
    const pm_architecture *known =
        pm_architecture_find(device->capability_major, device->capability_minor);
    double share =
        (double)registers / (known ? known->registers_per_thread : USUAL_REGISTERS_PER_THREAD);
    return share > 1 ? share * share : 1;
}

double pm_simt_work_cost(const pm_simt_work *work, const portmem_device_info *device) {
    const pm_simt_step_work *step = &work->step;
    double step_cycles = overlap(step->instructions / WARPS_PER_CYCLE, step->memory_cycles);
    double issuing = LONE_WARP_CYCLES * step->instructions;
    double lone_cycles =
        step->prefetches ? overlap(issuing, PM_SIMT_LOAD_LATENCY) : issuing + PM_SIMT_LOAD_LATENCY;

    /* The busiest multiprocessor is bound by its units, or by its blocks' own latency. Its last
     * block is one of the longest. */
    int64_t blocks = pm_ceil_div(work->blocks, count_sms(device));
    double waves = (double)pm_ceil_div(blocks, work->block.blocks_per_sm);
    double excess_steps = blocks > 0 ? fmax(0, work->most_steps - work->steps) : 0;
    double busy = work->block.threads / WARP *
                  (((double)blocks * work->steps + excess_steps) * step_cycles +
                   (double)blocks * work->fixed_instructions / WARPS_PER_CYCLE);
    double waiting = (waves * work->steps + excess_steps) * lone_cycles +
                     waves * (3 * work->fixed_instructions + 2 * PM_SIMT_LOAD_LATENCY);
    double compute = overlap(busy, waiting) * pm_simt_spill_factor(work->block.registers, device);
    return LAUNCH_CYCLES + overlap(compute, memory_cycles(work->bytes, device));
}

/* The blocks, in whole waves, that the model expects to take about this long. */
static int64_t blocks_in_time(const pm_step *step, double cost, double seconds, int64_t wave,
                              const portmem_device_info *device) {
    double launches = ceil(cost / (seconds * cycles_per_second(device)));
    return pm_round_up(pm_max(1, (int64_t)ceil((double)step->blocks / launches)), wave);
}

void pm_simt_cut_launches(pm_step *step, double cost, int64_t blocks_per_sm,
                          const portmem_device_info *device) {
    int64_t wave = blocks_per_sm * count_sms(device);
    /* No more threads than a 32-bit OpenCL device can number. */
    int64_t most = INT32_MAX / step->variant.threads_per_block;
    if (device->max_grid_blocks > 0 && (uint64_t)most > device->max_grid_blocks)
        most = (int64_t)device->max_grid_blocks;
    if (device->has_watchdog)
        most = pm_min(most, blocks_in_time(step, cost, WATCHDOG_LAUNCH_SECONDS, wave, device));
    step->blocks_per_launch = most;
    step->blocks_per_report = blocks_in_time(step, cost, PROGRESS_LAUNCH_SECONDS, wave, device);
}
