#include "planner/tensor/shape.h"

#include "base/arithmetic.h"
#include "planner/occupancy.h"

#define MAX_LINE_BYTES 128
#define MAX_STEP_BYTES 192 /* of a line, times the taps */
#define MIN_STAGES 3
#define MAX_STAGES 4
#define MAX_RESIDENT_THREADS 512

/* Registers for addresses, counters and fragments of B. tests/tensor checks that nothing spills. */
#define OTHER_REGISTERS 48
/* A deeper step is not worth more registers for gathering than this. */
#define PREFERRED_GATHERED 32

static int32_t count_turns(const pm_tensor_product *product, const pm_tensor_shape *shape,
                           int32_t indices) {
    return (int32_t)pm_ceil_div(indices * shape->depth / pm_tensor_chunk(product->type),
                                shape->threads);
}

/* Follows operand_tile.h. */
static int32_t count_index_turns(const pm_tensor_product *product, const pm_tensor_shape *shape,
                                 const pm_tensor_operand *operand, int32_t indices) {
    int32_t chunk = pm_tensor_chunk(product->type);
    int64_t team =
        operand->is_copied ? pm_min(8, (operand->is_along_k ? shape->depth : indices) / chunk) : 1;
    int64_t line_step = pm_min(shape->threads / team, operand->is_along_k ? indices : shape->depth);
    return (int32_t)pm_ceil_div(indices, operand->is_along_k ? line_step
                                                             : shape->threads / line_step * chunk);
}

static int32_t count_gathered(const pm_tensor_product *product, const pm_tensor_shape *shape) {
    int32_t a = product->window.planes * count_turns(product, shape, shape->tile->rows);
    int32_t b = product->window.taps * count_turns(product, shape, shape->columns);
    return (a * !product->a.is_copied + b * !product->b.is_copied) * pm_tensor_chunk(product->type);
}

static int32_t count_registers(const pm_tensor_product *product, const pm_tensor_shape *shape) {
    const pm_tensor_tile *tile = shape->tile;
    int32_t sums = tile->warp_rows * tile->warp_width / PM_TENSOR_WARP;
    return sums * (1 + shape->has_long_sums) + tile->warp_rows / 4 + OTHER_REGISTERS +
           count_gathered(product, shape) +
           product->a.index_registers * count_index_turns(product, shape, &product->a, tile->rows) +
           product->b.index_registers *
               count_index_turns(product, shape, &product->b, shape->columns);
}

/* Sets the shared memory too. */
static int32_t count_blocks(const pm_tensor_product *product, pm_tensor_shape *shape) {
    const pm_tensor_window *window = &product->window;
    const pm_tensor_tile *tile = shape->tile;
    int32_t lines = window->planes * (tile->rows + (window->shifts > 1 ? TENSOR_SPARE_LINES : 0)) +
                    window->taps * shape->columns;
    shape->shared_bytes =
        (uint32_t)(shape->stages * lines * shape->depth * pm_dtype_bytes(product->type) +
                   (tile->rows + tile->width) * TENSOR_PLACE_BYTES);
    pm_block_needs needs = {(uint32_t)shape->threads, (uint32_t)count_registers(product, shape), 1,
                            shape->shared_bytes};
    pm_occupancy occupancy;
    if (needs.threads > product->device->max_threads_per_block ||
        !pm_occupancy_find(product->device, &needs, &occupancy))
        return 0;
    return (int32_t)pm_min(occupancy.blocks_per_sm, MAX_RESIDENT_THREADS / shape->threads);
}

static bool is_worth_its_depth(const pm_tensor_product *product, const pm_tensor_shape *shape) {
    int64_t least = pm_round_up(product->terms, pm_tensor_mma_depth(product->type));
    return product->window.taps * shape->depth * pm_dtype_bytes(product->type) <= MAX_STEP_BYTES &&
           count_gathered(product, shape) <= PREFERRED_GATHERED &&
           (!product->has_fixed_terms ||
            8 * pm_round_up(product->terms, shape->depth) <= 9 * least);
}

static void take_if_it_keeps(int32_t blocks, const pm_tensor_product *product,
                             pm_tensor_shape other, pm_tensor_shape *shape) {
    other.blocks_per_sm = count_blocks(product, &other);
    if (other.blocks_per_sm >= blocks)
        *shape = other;
}

bool pm_tensor_shape_fit(const pm_tensor_product *product, const pm_tensor_tile *tile,
                         bool has_long_sums, pm_tensor_shape *shape) {
    *shape = (pm_tensor_shape){
        .tile = tile,
        .threads = tile->rows / tile->warp_rows * (tile->width / tile->warp_width) * PM_TENSOR_WARP,
        .columns = tile->width / product->window.fold,
        .depth = pm_tensor_mma_depth(product->type),
        .stages = MIN_STAGES,
        .has_long_sums = has_long_sums,
    };
    shape->blocks_per_sm = count_blocks(product, shape);
    if (shape->blocks_per_sm == 0)
        return false;
    /* A deeper step has fewer barriers and more loads in flight, so it may cost a block. */
    int32_t least_blocks =
        (int32_t)pm_min(shape->blocks_per_sm, pm_max(2, shape->blocks_per_sm - 1));
    for (pm_tensor_shape deeper = *shape;
         (deeper.depth *= 2) * pm_dtype_bytes(product->type) <= MAX_LINE_BYTES;)
        if (is_worth_its_depth(product, &deeper))
            take_if_it_keeps(least_blocks, product, deeper, shape);
    pm_tensor_shape longer = *shape;
    longer.stages = MAX_STAGES;
    if (product->a.is_copied && product->b.is_copied)
        take_if_it_keeps(shape->blocks_per_sm, product, longer, shape);
    return true;
}

static int staging_of(const pm_tensor_operand *operand) {
    if (operand->is_copied)
        return TENSOR_COPIED;
    return operand->is_ragged ? TENSOR_GATHERED_RAGGED : TENSOR_GATHERED;
}

void pm_tensor_shape_apply(const pm_tensor_shape *shape, const pm_tensor_product *product,
                           pm_step *step) {
    const pm_tensor_window *window = &product->window;
    pm_step_define(step, "STORAGE", product->type);
    pm_step_define(step, "THREADS", shape->threads);
    pm_step_define(step, "MIN_BLOCKS", shape->blocks_per_sm);
    pm_step_define(step, "TILE_ROWS", shape->tile->rows);
    pm_step_define(step, "TILE_COLUMNS", shape->columns);
    pm_step_define(step, "WARP_ROWS", shape->tile->warp_rows);
    pm_step_define(step, "WARP_COLUMNS", shape->tile->warp_width / window->fold);
    pm_step_define(step, "DEPTH", shape->depth);
    pm_step_define(step, "STAGES", shape->stages);
    pm_step_define(step, "LONG_SUMS", shape->has_long_sums);
    pm_step_define(step, "A_ALONG_K", product->a.is_along_k);
    pm_step_define(step, "A_STAGING", staging_of(&product->a));
    pm_step_define(step, "B_ALONG_K", product->b.is_along_k);
    pm_step_define(step, "B_STAGING", staging_of(&product->b));
    pm_step_define(step, "TAPS", window->taps);
    pm_step_define(step, "LEAD", window->lead);
    pm_step_define(step, "FOLD", window->fold);
    pm_step_define(step, "PLANES", window->planes);
    step->variant.threads_per_block = (uint32_t)shape->threads;
    step->shared_bytes = shape->shared_bytes;
    step->register_cap = (int32_t)pm_register_cap(product->device, (uint32_t)shape->threads,
                                                  (uint32_t)shape->blocks_per_sm);
}
