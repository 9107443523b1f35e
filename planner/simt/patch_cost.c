#include "planner/simt/patch_cost.h"

#include "base/arithmetic.h"
#include "planner/simt/cost.h"

#include <math.h>

#define WARP 32.0
#define SETUP_INSTRUCTIONS 400.0
#define STEP_INSTRUCTIONS 16.0
#define ENTRY_INSTRUCTIONS 64.0
#define BIAS_ENTRY_INSTRUCTIONS 20.0
#define PATCH_INSTRUCTIONS 6.0 /* to fetch a unit */
#define FACTOR_INSTRUCTIONS 4.0

int64_t pm_patch_blocks(const pm_patch_shape *shape, const pm_patch_product *product) {
    const simt_patches *p = &product->parameters;
    int64_t tiles = pm_ceil_div(p->rows, shape->tile_rows) *
                    pm_ceil_div(p->columns, shape->tile_columns) *
                    pm_ceil_div(p->groups, shape->lanes);
    return pm_saturating_mul(tiles, shape->slices);
}

int64_t pm_patch_step_depth(const pm_patch_shape *shape, const pm_patch_product *product) {
    bool has_teams = !shape->tile && product->kind != PM_PATCHES_CONV;
    return (int64_t)shape->depth * (has_teams ? shape->block.threads / shape->lanes : 1);
}

static double count_steps(const pm_patch_shape *shape, const pm_patch_product *product) {
    return (double)pm_ceil_div(shape->slice_depth, pm_patch_step_depth(shape, product));
}

static double step_multiply_adds(const pm_patch_shape *shape) {
    return shape->depth * shape->rows * shape->columns;
}

double pm_patch_issued_multiply_adds(const pm_patch_shape *shape, const pm_patch_product *product) {
    double steps =
        (double)pm_ceil_div(product->parameters.depth, pm_patch_step_depth(shape, product));
    return (double)pm_patch_blocks(shape, product) / (double)shape->slices * shape->block.threads *
           steps * step_multiply_adds(shape);
}

/* The cache lines of a warp's load, where its lanes follow the groups and then the positions. */
static double position_lines(const pm_patch_source *source, const pm_patch_shape *shape,
                             portmem_dtype type) {
    return fmin(WARP / shape->lanes, pm_simt_lines_touched((double)source->position_stride, type));
}

/* Likewise in the tiled kernel: along the depth, eight elements are one line's. */
static double staged_lines(const pm_patch_source *source, int32_t width) {
    return source->along_depth ? 4 * width : width;
}

static pm_simt_step_work tiled_step(const pm_patch_shape *shape, const pm_patch_product *product) {
    double per_thread = (double)shape->depth / shape->block.threads;
    double patches = per_thread * shape->tile_rows, factors = per_thread * shape->tile_columns;
    double patch_units = patches / shape->image_width, factor_units = factors / shape->factor_width;
    double reads = shape->depth * (shape->rows + shape->columns) / 4.0 + 4;
    bool is_conv = product->kind == PM_PATCHES_CONV;
    double image_lines = is_conv && !product->image.along_depth
                             ? position_lines(&product->image, shape, product->type)
                             : staged_lines(&product->image, shape->image_width);
    double factor_lines = staged_lines(&product->factor, shape->factor_width);
    if (is_conv && product->factor.along_depth && product->parameters.inner_channels.value > 1 &&
        shape->factor_width == 1)
        factor_lines = WARP;
    return (pm_simt_step_work){
        .instructions = step_multiply_adds(shape) + reads + patches + factors +
                        PATCH_INSTRUCTIONS * patch_units + FACTOR_INSTRUCTIONS * factor_units +
                        ENTRY_INSTRUCTIONS * per_thread + STEP_INSTRUCTIONS,
        .memory_cycles =
            2 * reads + patches + factors + patch_units * image_lines + factor_units * factor_lines,
        .prefetches = true,
    };
}

static pm_simt_step_work direct_conv_step(const pm_patch_shape *shape,
                                          const pm_patch_product *product) {
    double units = (double)shape->depth * shape->rows / shape->image_width;
    double reads = shape->depth * ceil(shape->columns / 4.0) + 2;
    return (pm_simt_step_work){
        .instructions =
            step_multiply_adds(shape) + reads + PATCH_INSTRUCTIONS * units + STEP_INSTRUCTIONS,
        .memory_cycles = 2 * reads + units * position_lines(&product->image, shape, product->type),
    };
}

static pm_simt_step_work direct_gradient_step(const pm_patch_shape *shape,
                                              const pm_patch_product *product) {
    bool is_bias = product->kind == PM_PATCHES_BIAS_GRADIENT;
    double patch_units = (double)shape->depth * shape->rows / shape->image_width;
    double factor_units = is_bias ? 0 : (double)shape->depth * shape->columns / shape->factor_width;
    return (pm_simt_step_work){
        .instructions = step_multiply_adds(shape) + PATCH_INSTRUCTIONS * patch_units +
                        FACTOR_INSTRUCTIONS * factor_units + STEP_INSTRUCTIONS +
                        shape->depth * (is_bias ? BIAS_ENTRY_INSTRUCTIONS : ENTRY_INSTRUCTIONS),
        .memory_cycles = patch_units * position_lines(&product->image, shape, product->type) +
                         factor_units * position_lines(&product->factor, shape, product->type),
    };
}

double pm_patch_cost(const pm_patch_shape *shape, const pm_patch_product *product,
                     const portmem_device_info *device) {
    double sums = shape->rows * shape->columns, steps = count_steps(shape, product);
    double outputs = (double)pm_patch_output(product).elements * (double)shape->slices;
    pm_simt_work work = {
        .block = shape->block,
        .blocks = pm_patch_blocks(shape, product),
        .steps = steps,
        .most_steps = steps,
        .fixed_instructions =
            SETUP_INSTRUCTIONS + sums * (product->parameters.output_has_quads ? 4 : 8),
        .bytes = (product->elements + outputs) * pm_dtype_bytes(product->type),
    };
    if (shape->tile) {
        work.step = tiled_step(shape, product);
    } else if (product->kind == PM_PATCHES_CONV) {
        work.step = direct_conv_step(shape, product);
    } else {
        work.step = direct_gradient_step(shape, product);
        work.fixed_instructions += shape->rows * ENTRY_INSTRUCTIONS + ceil(sums / PATCH_TEAM_SUMS) *
                                                                          shape->block.threads /
                                                                          shape->lanes;
    }
    return pm_simt_work_cost(&work, device);
}
