#include "planner/simt/shape.h"

#include "base/arithmetic.h"
#include "planner/occupancy.h"

#define MIN_DEPTH 4
#define MAX_DEPTH 32
/* A longer step, unrolled, would outgrow the instruction cache. */
#define MAX_STEP_MULTIPLY_ADDS 1280
#define MAX_REGISTERS 255
#define TERMS_PER_SUM 1024
#define STAGED_CHANNELS 64
#define PLACE_BYTES 12 /* for each row and column of a tile */

/* Stand-ins for the figures that an OpenCL driver does not tell. */
#define USUAL_REGISTERS_PER_SM 65536
#define USUAL_BLOCKS_PER_SM 16

static int32_t count_blocks_per_sm(const pm_simt_shape *shape, const portmem_device_info *device) {
    pm_block_needs needs = {(uint32_t)shape->threads, (uint32_t)shape->registers, 1,
                            shape->shared_bytes};
    pm_occupancy occupancy;
    if (pm_occupancy_find(device, &needs, &occupancy) && occupancy.blocks_per_sm > 0)
        return (int32_t)occupancy.blocks_per_sm;
    int64_t shared =
        pm_max((int64_t)device->shared_bytes_per_sm, (int64_t)device->shared_bytes_per_block);
    int64_t blocks = pm_min(USUAL_REGISTERS_PER_SM / (shape->threads * shape->registers),
                            shared / pm_max(1, shape->shared_bytes));
    return (int32_t)pm_max(1, pm_min(blocks, USUAL_BLOCKS_PER_SM));
}

static bool fit(pm_simt_shape *shape, const portmem_device_info *device) {
    shape->blocks_per_sm = count_blocks_per_sm(shape, device);
    return (uint32_t)shape->threads <= device->max_threads_per_block &&
           shape->shared_bytes <= device->shared_bytes_per_block;
}

/* Follows conv_stage.h. */
static void set_depth(pm_simt_shape *shape, const pm_simt_layer *layer, int32_t depth) {
    int32_t width = layer->packed_weights ? 4 : 1;
    int32_t fetchers = shape->threads / (shape->tile_columns / width);
    int32_t lines = (int32_t)pm_min(fetchers, depth);
    int32_t stage = layer->shifts * shape->tile_rows + layer->taps * shape->tile_columns;
    shape->depth = depth;
    shape->input_fetches = depth * layer->shifts * shape->tile_rows / shape->threads;
    shape->weight_fetches =
        depth / lines * (int32_t)pm_ceil_div(layer->taps, fetchers / lines) * width;
    shape->shared_bytes = (uint32_t)(2 * depth * stage * (int32_t)sizeof(float) +
                                     PLACE_BYTES * (shape->tile_rows + shape->tile_columns));
}

bool pm_simt_tiled_shape(const pm_simt_layer *layer, const pm_simt_tile *tile,
                         const portmem_device_info *device, pm_simt_shape *shape) {
    int32_t sums = tile->thread_rows * tile->thread_width;
    *shape = (pm_simt_shape){
        .threads = tile->rows * tile->width / sums,
        .rows = tile->thread_rows,
        .columns = tile->thread_width / layer->fold,
        .tile_rows = tile->rows,
        .tile_columns = tile->width / layer->fold,
        .registers = tile->registers + (layer->has_long_sums ? sums : 0),
    };
    if (shape->registers > MAX_REGISTERS)
        return false;
    /* The deepest step that wastes few channels, and costs the multiprocessor no block. */
    set_depth(shape, layer, MIN_DEPTH);
    int32_t most_blocks = count_blocks_per_sm(shape, device);
    int64_t channels = pm_round_up(layer->parameters.in_channels, MIN_DEPTH);
    for (int32_t depth = MAX_DEPTH; depth > MIN_DEPTH; depth /= 2) {
        set_depth(shape, layer, depth);
        if (shape->input_fetches + shape->weight_fetches + layer->shifts <=
                PM_SIMT_FETCH_REGISTERS &&
            depth * layer->taps * shape->rows * shape->columns <= MAX_STEP_MULTIPLY_ADDS &&
            pm_round_up(channels, depth) <= channels + channels / 16 && fit(shape, device) &&
            shape->blocks_per_sm >= most_blocks)
            return true;
    }
    set_depth(shape, layer, MIN_DEPTH);
    return fit(shape, device);
}

bool pm_simt_direct_shape(const pm_simt_layer *layer, int32_t threads,
                          const portmem_device_info *device, pm_simt_shape *shape) {
    const simt_conv *p = &layer->parameters;
    bool is_staged = p->in_channels >= MIN_DEPTH;
    int32_t columns = p->columns > 4 ? PM_SIMT_MAX_RUN_COLUMNS : p->columns;
    int32_t depth = is_staged ? MIN_DEPTH : 1;
    *shape = (pm_simt_shape){
        .threads = threads,
        .rows = PM_SIMT_RUN,
        .columns = columns,
        .tile_rows = threads,
        .tile_columns = columns,
        .depth = depth,
        .staged_channels = is_staged ? STAGED_CHANNELS : 0,
        .input_fetches = depth * (PM_SIMT_RUN + layer->shifts - 1),
        .weight_fetches = depth * layer->taps * columns,
    };
    shape->shared_bytes =
        (uint32_t)(shape->staged_channels * layer->taps * columns) * (uint32_t)sizeof(float);
    int32_t sums = layer->fold * PM_SIMT_RUN * columns * (layer->has_long_sums ? 2 : 1);
    shape->registers =
        (int32_t)pm_min(MAX_REGISTERS, PM_SIMT_RUN_REGISTERS + sums + shape->input_fetches +
                                           pm_min(shape->weight_fetches, 16));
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

void pm_simt_shape_apply(const pm_simt_shape *shape, const pm_simt_layer *layer,
                         const portmem_device_info *device, pm_step *step) {
    int64_t step_terms = shape->depth * pm_ceil_div(layer->taps, layer->fold);
    pm_step_define(step, "THREADS", shape->threads);
    pm_step_define(step, "MIN_BLOCKS", shape->blocks_per_sm);
    pm_step_define(step, "ROWS", shape->rows);
    pm_step_define(step, "COLUMNS", shape->columns);
    pm_step_define(step, "DEPTH", shape->depth);
    pm_step_define(step, "FOLD", layer->fold);
    pm_step_define(step, "TAPS", layer->taps);
    pm_step_define(step, "LEAD", layer->lead);
    pm_step_define(step, "CONTIGUOUS_ROWS", layer->contiguous_rows);
    pm_step_define(step, "QUAD_ROWS", layer->quad_rows);
    pm_step_define(step, "QUAD_COLUMNS", layer->quad_columns);
    pm_step_define(step, "STEPS_PER_SUM", layer->has_long_sums ? TERMS_PER_SUM / step_terms : 0);
    define_kernel_constants(shape, layer, step);
    pm_step_define(step, "WIDE_INDICES",
                   step->blocks > INT32_MAX || pm_simt_needs_wide_indices(layer));
    step->shared_bytes = shape->shared_bytes;
    /* Only CUDA has launch bounds. */
    uint32_t cap =
        pm_register_cap(device, (uint32_t)shape->threads, (uint32_t)shape->blocks_per_sm);
    if (device->backend == PORTMEM_BACKEND_CUDA && cap > 0)
        step->register_cap = (int32_t)cap;
}
