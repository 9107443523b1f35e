#include "planner/simt/cost.h"

#include "base/arithmetic.h"
#include "planner/occupancy.h"

#include <math.h>

#define WARP 32.0
#define WARPS_PER_CYCLE 4.0 /* instructions that a multiprocessor issues */
#define LOAD_LATENCY 600.0
#define LAUNCH_CYCLES 5000.0
#define SETUP_INSTRUCTIONS 500.0
#define TAP_INSTRUCTIONS 60.0
#define STEP_INSTRUCTIONS 40.0
#define LONE_WARP_CYCLES 1.3 /* for each instruction, with no other warp to fill its stalls */

/* For a device that does not tell. */
#define USUAL_CLOCK_MHZ 1000
#define USUAL_BYTES_PER_SM_CYCLE 8.0
#define USUAL_REGISTERS_PER_THREAD 200

#define WATCHDOG_LAUNCH_SECONDS 0.05
#define PROGRESS_LAUNCH_SECONDS 0.25

/* One warp's part in one step. */
typedef struct step_work {
    double instructions;
    double memory_cycles; /* of the unit that serves shared memory and the first-level cache */
    double lone_cycles;
} step_work;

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

static int64_t count_phases(const simt_conv *p) {
    return (int64_t)p->axes[AXIS_D].phases.value * p->axes[AXIS_H].phases.value *
           p->axes[AXIS_W].phases.value;
}

static double count_taps(const simt_conv *p) {
    return (double)p->axes[AXIS_D].taps * p->axes[AXIS_H].taps * p->axes[AXIS_W].taps;
}

int64_t pm_simt_blocks(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    const simt_conv *p = &layer->parameters;
    return pm_ceil_div(layer->positions * p->thread_groups.value, shape->tile_rows) *
           p->column_tiles.value * count_phases(p) * p->slices.value * p->block_groups.value;
}

static double step_multiply_adds(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    return shape->depth * layer->taps * shape->rows * shape->columns;
}

/* The steps of a block, on average over phases and slices. */
static double mean_steps(const simt_conv *p, const pm_simt_shape *shape) {
    return count_taps(p) / (double)count_phases(p) *
           (double)pm_ceil_div(p->in_channels, shape->depth) / p->slices.value;
}

double pm_simt_issued_multiply_adds(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    return (double)pm_simt_blocks(layer, shape) * shape->threads *
           mean_steps(&layer->parameters, shape) * step_multiply_adds(layer, shape);
}

/* The cache lines that a warp touches when its lanes lie `stride` elements apart. */
static double lines_touched(double stride) {
    return fmin(WARP, stride + 0.5);
}

static double input_cycles(const pm_simt_layer *layer, const pm_simt_shape *shape, double run) {
    const simt_conv *p = &layer->parameters;
    double stride = p->thread_groups.value > 1 ? 1 : run * (double)p->axes[AXIS_W].input_stride;
    double loads = shape->input_fetches;
    if (p->input_has_quads)
        loads = layer->contiguous_rows ? loads - 3 * shape->depth : loads / 4;
    return loads * lines_touched(stride);
}

static step_work tiled_step(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    double reads =
        shape->depth * (layer->shifts * shape->rows + layer->taps * shape->columns) / 4.0;
    double weights = shape->weight_fetches;
    double fetches = shape->input_fetches + (layer->packed_weights ? weights / 4 : weights);
    double weight_lines = lines_touched((double)layer->parameters.digits[0].weight_stride);
    if (!layer->parameters.digits[0].is_channel)
        weight_lines = lines_touched(layer->fold);
    step_work work = {
        .instructions = step_multiply_adds(layer, shape) + reads + 4 * fetches + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(layer, shape, 1) + shape->input_fetches +
                         weights * (weight_lines + 1),
    };
    work.lone_cycles = overlap(LONE_WARP_CYCLES * work.instructions, LOAD_LATENCY);
    return work;
}

static step_work direct_step(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    double weights = shape->weight_fetches;
    double reads = shape->staged_channels ? weights / 4 : weights;
    step_work work = {
        .instructions = step_multiply_adds(layer, shape) + reads + 2 * shape->input_fetches +
                        12 * weights / shape->threads + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(layer, shape, PM_SIMT_RUN),
    };
    work.lone_cycles = LONE_WARP_CYCLES * work.instructions + LOAD_LATENCY;
    return work;
}

/* Sums that do not fit the registers live in memory. */
static double spill_factor(const pm_simt_shape *shape, const portmem_device_info *device) {
    const pm_architecture *known =
        pm_architecture_find(device->capability_major, device->capability_minor);
    double share = (double)shape->registers /
                   (known ? known->registers_per_thread : USUAL_REGISTERS_PER_THREAD);
    return share > 1 ? share * share : 1;
}

static double tensor_bytes(const pm_simt_layer *layer) {
    const simt_conv *p = &layer->parameters;
    double inputs = p->in_channels, outputs = (double)p->columns * p->slices.value;
    for (int a = 0; a < AXES; a++) {
        inputs *= p->axes[a].input;
        outputs *= p->axes[a].output;
    }
    return sizeof(float) * (inputs + outputs) * (double)p->batch * p->block_groups.value *
           p->thread_groups.value;
}

double pm_simt_conv_cost(const pm_simt_layer *layer, const pm_simt_shape *shape,
                         const portmem_device_info *device) {
    const simt_conv *p = &layer->parameters;
    step_work step = layer->form.is_direct ? direct_step(layer, shape) : tiled_step(layer, shape);
    double steps = mean_steps(p, shape);
    double most_steps = (double)pm_ceil_div(p->slice_channels, shape->depth);
    for (int a = 0; a < AXES; a++)
        most_steps *= (double)pm_ceil_div(p->axes[a].taps, p->axes[a].tap_step.value);
    double sums = layer->fold * shape->rows * shape->columns;
    double fixed = SETUP_INSTRUCTIONS + sums * (p->output_has_quads ? 3 : 7) +
                   TAP_INSTRUCTIONS * count_taps(p) / (double)count_phases(p);
    double step_cycles = overlap(step.instructions / WARPS_PER_CYCLE, step.memory_cycles);

    /* The busiest multiprocessor is bound by its units, or by its blocks' own latency. Its last
     * block is one of the longest. */
    int64_t blocks = pm_ceil_div(pm_simt_blocks(layer, shape), count_sms(device));
    double waves = (double)pm_ceil_div(blocks, shape->blocks_per_sm);
    double excess_steps = blocks > 0 ? fmax(0, most_steps - steps) : 0;
    double busy = shape->threads / WARP *
                  (((double)blocks * steps + excess_steps) * step_cycles +
                   (double)blocks * fixed / WARPS_PER_CYCLE);
    double waiting =
        (waves * steps + excess_steps) * step.lone_cycles + waves * (3 * fixed + 2 * LOAD_LATENCY);
    double compute = overlap(busy, waiting) * spill_factor(shape, device);
    return LAUNCH_CYCLES + overlap(compute, memory_cycles(tensor_bytes(layer), device));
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
