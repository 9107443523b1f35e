#include "planner/simt/conv_transpose_cost.h"

#include "base/arithmetic.h"

#define SETUP_INSTRUCTIONS 500.0
#define TAP_INSTRUCTIONS 60.0
#define STEP_INSTRUCTIONS 40.0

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
    return (double)pm_simt_blocks(layer, shape) * shape->block.threads *
           mean_steps(&layer->parameters, shape) * step_multiply_adds(layer, shape);
}

static double input_cycles(const pm_simt_layer *layer, const pm_simt_shape *shape, double run) {
    const simt_conv *p = &layer->parameters;
    double stride = p->thread_groups.value > 1 ? 1 : run * (double)p->axes[AXIS_W].input_stride;
    double loads = shape->input_fetches;
    if (p->input_has_quads)
        loads = layer->contiguous_rows ? loads - 3 * shape->depth : loads / 4;
    return loads * pm_simt_lines_touched(stride, layer->form.type);
}

static pm_simt_step_work tiled_step(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    double reads =
        shape->depth * (layer->shifts * shape->rows + layer->taps * shape->columns) / 4.0;
    double weights = shape->weight_fetches;
    double fetches = shape->input_fetches + (layer->packed_weights ? weights / 4 : weights);
    double weight_lines =
        pm_simt_lines_touched((double)layer->parameters.digits[0].weight_stride, layer->form.type);
    if (!layer->parameters.digits[0].is_channel)
        weight_lines = pm_simt_lines_touched(layer->fold, layer->form.type);
    return (pm_simt_step_work){
        .instructions = step_multiply_adds(layer, shape) + reads + 4 * fetches + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(layer, shape, 1) + shape->input_fetches +
                         weights * (weight_lines + 1),
        .prefetches = true,
    };
}

static pm_simt_step_work direct_step(const pm_simt_layer *layer, const pm_simt_shape *shape) {
    double weights = shape->weight_fetches;
    double reads = shape->staged_channels ? weights / 4 : weights;
    return (pm_simt_step_work){
        .instructions = step_multiply_adds(layer, shape) + reads + 2 * shape->input_fetches +
                        12 * weights / shape->block.threads + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + input_cycles(layer, shape, PM_SIMT_RUN),
    };
}

static double tensor_bytes(const pm_simt_layer *layer) {
    const simt_conv *p = &layer->parameters;
    double inputs = p->in_channels, outputs = (double)p->columns * p->slices.value;
    for (int a = 0; a < AXES; a++) {
        inputs *= p->axes[a].input;
        outputs *= p->axes[a].output;
    }
    return pm_dtype_bytes(layer->form.type) * (inputs + outputs) * (double)p->batch *
           p->block_groups.value * p->thread_groups.value;
}

double pm_simt_conv_cost(const pm_simt_layer *layer, const pm_simt_shape *shape,
                         const portmem_device_info *device) {
    const simt_conv *p = &layer->parameters;
    pm_simt_step_work step =
        layer->form.is_direct ? direct_step(layer, shape) : tiled_step(layer, shape);
    double steps = mean_steps(p, shape);
    double most_steps = (double)pm_ceil_div(p->slice_channels, shape->depth);
    for (int a = 0; a < AXES; a++)
        most_steps *= (double)pm_ceil_div(p->axes[a].taps, p->axes[a].tap_step.value);
    double sums = layer->fold * shape->rows * shape->columns;
    double fixed = SETUP_INSTRUCTIONS + sums * (p->output_has_quads ? 3 : 7) +
                   TAP_INSTRUCTIONS * count_taps(p) / (double)count_phases(p);
    pm_simt_work work = {.block = shape->block,
                         .blocks = pm_simt_blocks(layer, shape),
                         .step = step,
                         .steps = steps,
                         .most_steps = most_steps,
                         .fixed_instructions = fixed,
                         .bytes = tensor_bytes(layer)};
    return pm_simt_work_cost(&work, device);
}
