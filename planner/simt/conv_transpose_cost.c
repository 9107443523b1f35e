#include "planner/simt/conv_transpose_cost.h"

#include "base/arithmetic.h"

#define SETUP_INSTRUCTIONS 500.0
#define TAP_INSTRUCTIONS 60.0
#define STEP_INSTRUCTIONS 40.0

static int64_t count_phases(const simt_conv_transpose_parameters *p) {
    return (int64_t)p->axes[AXIS_D].phases.value * p->axes[AXIS_H].phases.value *
           p->axes[AXIS_W].phases.value;
}

static double count_taps(const simt_conv_transpose_parameters *p) {
    return (double)p->axes[AXIS_D].taps * p->axes[AXIS_H].taps * p->axes[AXIS_W].taps;
}

int64_t pm_simt_blocks(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    return pm_ceil_div(lowered->positions * p->thread_groups.value, shape->tile_m) *
           p->n_tiles.value * count_phases(p) * p->splits.value * p->block_groups.value;
}

/* The outer phases that have a tap at a step of the walk, on average. */
static double mean_outer_phases(const simt_conv_transpose_parameters *p) {
    double phases = 1;
    for (int a = 0; a < AXIS_W; a++)
        if (p->outer_folds[a].taps > 0)
            phases *= (double)p->outer_folds[a].taps / p->axes[a].taps;
    return phases;
}

static double step_multiply_adds(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    return mean_outer_phases(&lowered->parameters) * shape->tile_k / shape->team * lowered->taps *
           shape->thread_m * shape->thread_n;
}

/* The steps of a block, on average over phases and splits. */
static double mean_steps(const simt_conv_transpose_parameters *p, const pm_simt_shape *shape) {
    return count_taps(p) / (double)count_phases(p) *
           (double)pm_ceil_div(p->in_channels, shape->tile_k) / p->splits.value;
}

double pm_simt_issued_multiply_adds(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    return (double)pm_simt_blocks(lowered, shape) * shape->block.threads *
           mean_steps(&lowered->parameters, shape) * step_multiply_adds(lowered, shape);
}

static double input_cycles(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    double stride =
        p->thread_groups.value > 1 ? 1 : lowered->form.run * (double)p->axes[AXIS_W].input_stride;
    double loads = shape->input_fetches;
    if (p->input_has_quads)
        loads =
            lowered->contiguous_rows ? loads - 0.75 * lowered->form.run * shape->tile_k : loads / 4;
    /* Channels-last, some neighbouring threads ask for the same line. */
    int32_t sharers = lowered->form.is_direct ? shape->team : lowered->shifts * shape->row_threads;
    return loads * pm_simt_lines_touched(stride, lowered->form.type) /
           (lowered->contiguous_rows ? 1 : sharers);
}

static pm_simt_step_work tiled_step(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    double reads =
        shape->tile_k * (lowered->shifts * shape->thread_m + lowered->taps * shape->thread_n) / 4.0;
    double weights = shape->weight_fetches;
    double fetches = shape->input_fetches + (lowered->packed_weights ? weights / 4 : weights);
    double weight_lines = pm_simt_lines_touched((double)lowered->parameters.digits[0].weight_stride,
                                                lowered->form.type);
    if (!lowered->parameters.digits[0].channel_step)
        weight_lines = pm_simt_lines_touched(lowered->fold, lowered->form.type);
    return (pm_simt_step_work){
        .instructions =
            step_multiply_adds(lowered, shape) + reads + 4 * fetches + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(lowered, shape) + shape->input_fetches +
                         weights * (weight_lines + 1),
        .prefetches = true,
    };
}

static pm_simt_step_work direct_step(const pm_simt_lowered *lowered, const pm_simt_shape *shape) {
    double weights = mean_outer_phases(&lowered->parameters) * shape->weight_fetches;
    double reads = shape->staged_channels ? weights / 4 : weights;
    return (pm_simt_step_work){
        .instructions = step_multiply_adds(lowered, shape) + reads + 2 * shape->input_fetches +
                        12 * weights / shape->block.threads + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(lowered, shape),
    };
}

static double tensor_bytes(const pm_simt_lowered *lowered) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    double inputs = p->in_channels, outputs = (double)p->columns * p->splits.value;
    for (int a = 0; a < AXES; a++) {
        inputs *= p->axes[a].input;
        outputs *= p->axes[a].output;
    }
    return pm_dtype_bytes(lowered->form.type) * (inputs + outputs) * (double)p->batch *
           p->block_groups.value * p->thread_groups.value;
}

double pm_simt_conv_transpose_cost(const pm_simt_lowered *lowered, const pm_simt_shape *shape,
                                   const portmem_device_info *device) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    pm_simt_step_work step =
        lowered->form.is_direct ? direct_step(lowered, shape) : tiled_step(lowered, shape);
    double steps = mean_steps(p, shape);
    double most_steps = (double)pm_ceil_div(p->split_channels, shape->tile_k);
    for (int a = 0; a < AXES; a++)
        most_steps *= (double)pm_ceil_div(p->axes[a].taps, p->axes[a].tap_step.value);
    double acc = lowered->outer_phases * lowered->fold * shape->thread_m * shape->thread_n;
    double fixed = SETUP_INSTRUCTIONS + acc * (p->output_has_quads ? 3 : 7) +
                   TAP_INSTRUCTIONS * count_taps(p) / (double)count_phases(p);
    pm_simt_work work = {.block = shape->block,
                         .blocks = pm_simt_blocks(lowered, shape),
                         .step = step,
                         .steps = steps,
                         .most_steps = most_steps,
                         .fixed_instructions = fixed,
                         .bytes = tensor_bytes(lowered)};
    return pm_simt_work_cost(&work, device);
}
