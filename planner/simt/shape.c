#include "planner/simt/shape.h"

#include "base/arithmetic.h"

#define MIN_DEPTH 4
#define MAX_DEPTH 32
/* A longer step, unrolled, would outgrow the instruction cache. */
#define MAX_STEP_MULTIPLY_ADDS 1280
#define STAGED_CHANNELS 64
#define OFFSET_BYTES 8

/* The registers of one sum. */
static int32_t count_words(const pm_simt_layer *layer) {
    return pm_dtype_sum_bytes(layer->form.type) / 4;
}

static bool fit(pm_simt_shape *shape, const portmem_device_info *device) {
    return pm_simt_block_fit(&shape->block, device);
}

/* Follows conv_stage.h, and the table of places. */
static void set_depth(pm_simt_shape *shape, const pm_simt_layer *layer, int32_t depth) {
    int32_t width = layer->packed_weights ? 4 : 1;
    int32_t fetchers = shape->block.threads / (shape->tile_columns / width);
    int32_t lines = (int32_t)pm_min(fetchers, depth);
    int32_t stage = layer->shifts * shape->tile_rows + layer->taps * shape->tile_columns;
    shape->depth = depth;
    shape->input_fetches = depth * layer->shifts * shape->tile_rows / shape->block.threads;
    shape->weight_fetches =
        depth / lines * (int32_t)pm_ceil_div(layer->taps, fetchers / lines) * width;
    int32_t reals = 2 * depth * stage + shape->tile_columns;
    shape->block.shared_bytes =
        (uint32_t)(4 * count_words(layer) * reals +
                   OFFSET_BYTES * (shape->tile_rows + shape->tile_columns) + 4 * shape->tile_rows);
}

bool pm_simt_tiled_shape(const pm_simt_layer *layer, const pm_simt_tile *tile,
                         const portmem_device_info *device, pm_simt_shape *shape) {
    int32_t sums = tile->thread_rows * tile->thread_width;
    int32_t registers = count_words(layer) == 2 ? tile->f64_registers : tile->f32_registers;
    *shape = (pm_simt_shape){
        .block.threads = tile->rows * tile->width / sums,
        .rows = tile->thread_rows,
        .columns = tile->thread_width / layer->fold,
        .tile_rows = tile->rows,
        .tile_columns = tile->width / layer->fold,
        .block.registers = registers + (layer->has_long_sums ? sums : 0),
    };
    if (registers == 0 || shape->block.registers > PM_SIMT_MAX_REGISTERS)
        return false;
    /* The deepest step that wastes few channels, and costs the multiprocessor no block. */
    set_depth(shape, layer, MIN_DEPTH);
    if (!fit(shape, device))
        return false;
    int32_t most_blocks = shape->block.blocks_per_sm;
    int64_t channels = pm_round_up(layer->parameters.in_channels, MIN_DEPTH);
    for (int32_t depth = MAX_DEPTH; depth > MIN_DEPTH; depth /= 2) {
        set_depth(shape, layer, depth);
        if (shape->input_fetches + shape->weight_fetches + layer->shifts <=
                PM_SIMT_FETCH_REGISTERS &&
            depth * layer->taps * shape->rows * shape->columns <= MAX_STEP_MULTIPLY_ADDS &&
            pm_round_up(channels, depth) <= channels + channels / 16 && fit(shape, device) &&
            shape->block.blocks_per_sm >= most_blocks)
            return true;
    }
    set_depth(shape, layer, MIN_DEPTH);
    return fit(shape, device);
}

bool pm_simt_direct_shape(const pm_simt_layer *layer, int32_t threads,
                          const portmem_device_info *device, pm_simt_shape *shape) {
    const simt_conv *p = &layer->parameters;
    bool is_staged = p->in_channels >= MIN_DEPTH;
    int32_t words = count_words(layer);
    int32_t columns = p->columns > 4 ? PM_SIMT_MAX_RUN_COLUMNS / words : p->columns;
    int32_t depth = is_staged ? MIN_DEPTH : 1;
    *shape = (pm_simt_shape){
        .block.threads = threads,
        .rows = PM_SIMT_RUN,
        .columns = columns,
        .tile_rows = threads,
        .tile_columns = columns,
        .depth = depth,
        .staged_channels = is_staged ? STAGED_CHANNELS / words : 0,
        .input_fetches = depth * (PM_SIMT_RUN + layer->shifts - 1),
        .weight_fetches = depth * layer->taps * columns,
    };
    shape->block.shared_bytes =
        (uint32_t)(4 * words * shape->staged_channels * layer->taps * columns);
    int32_t sums = layer->fold * PM_SIMT_RUN * columns * (layer->has_long_sums ? 2 : 1);
    int64_t reals = sums + shape->input_fetches + pm_min(shape->weight_fetches, 16);
    shape->block.registers =
        (int32_t)pm_min(PM_SIMT_MAX_REGISTERS, PM_SIMT_RUN_REGISTERS + words * reals);
    return fit(shape, device);
}

static void define_kernel_constants(const pm_simt_shape *shape, const pm_simt_layer *layer,
                                    pm_step *step) {
    if (layer->form.is_direct) {
        pm_step_define(step, "STAGED_CHANNELS", shape->staged_channels);
        pm_step_define(step, "ALIGNED_INPUT", layer->aligned_input);
        return;
    }
    pm_step_define(step, "TILE_ROWS", shape->tile_rows);
    pm_step_define(step, "TILE_COLUMNS", shape->tile_columns);
    pm_step_define(step, "PACKED_WEIGHTS", layer->packed_weights);
    pm_step_define(step, "CHANNEL_TAIL", layer->parameters.in_channels % shape->depth != 0);
}

double pm_simt_shape_apply(const pm_simt_shape *shape, const pm_simt_layer *layer,
                           const portmem_device_info *device, pm_step *step) {
    int64_t step_terms = shape->depth * pm_ceil_div(layer->taps, layer->fold);
    pm_step_define(step, "ROWS", shape->rows);
    pm_step_define(step, "COLUMNS", shape->columns);
    pm_step_define(step, "DEPTH", shape->depth);
    pm_step_define(step, "FOLD", layer->fold);
    pm_step_define(step, "TAPS", layer->taps);
    pm_step_define(step, "LEAD", layer->lead);
    pm_step_define(step, "CONTIGUOUS_ROWS", layer->contiguous_rows);
    pm_step_define(step, "QUAD_ROWS", layer->quad_rows);
    pm_step_define(step, "QUAD_COLUMNS", layer->quad_columns);
    pm_step_define(step, "STEPS_PER_SUM",
                   layer->has_long_sums ? PM_SIMT_TERMS_PER_SUM / step_terms : 0);
    define_kernel_constants(shape, layer, step);
    pm_step_define(step, "WIDE_INDICES",
                   step->blocks > INT32_MAX || pm_simt_needs_wide_indices(layer));
    pm_simt_define_type(step, layer->form.type, !layer->parameters.is_final);
    return pm_simt_block_apply(&shape->block, device, step);
}
