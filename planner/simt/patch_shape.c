#include "planner/simt/patch_shape.h"

#include "base/arithmetic.h"
#include "planner/simt/cost.h"
#include "planner/simt/patch_cost.h"

#include <stdio.h>

#define TILED_DEPTH 8
#define SMALL_SUMS 16 /* so few leave room for a deeper step, and always for totals */
#define DIRECT_CONV_DEPTH 4
#define BIAS_DEPTH 8
#define MIN_SLICE_STEPS 8

/* Registers besides those for sums and for what is fetched. */
#define DIRECT_REGISTERS 48
#define WIDE_REGISTERS 72

static int32_t count_words(const pm_patch_product *product) {
    return pm_dtype_sum_bytes(product->type) / 4;
}

static int32_t entry_words(const pm_patch_product *product) {
    return product->is_wide ? PATCH_WIDE_ENTRY_WORDS : PATCH_NARROW_ENTRY_WORDS;
}

pm_simt_output pm_patch_output(const pm_patch_product *product) {
    const simt_patches *p = &product->parameters;
    return (pm_simt_output){p->rows * p->columns * p->groups, product->type};
}

bool pm_patch_tile_suits(const pm_patch_product *product, const pm_simt_tile *tile) {
    int32_t columns = product->parameters.columns;
    return columns >= tile->least_layer_width && columns <= tile->most_layer_width;
}

/* Parts of a long sum may pass through the output if that rounds them no further, and if it cannot
 * hold something to which the whole must be added. */
static bool may_store_parts(const pm_patch_shape *shape, const pm_patch_product *product) {
    return shape->tile && (shape->slices > 1 ||
                           (product->kind == PM_PATCHES_CONV && !pm_dtype_is_half(product->type)));
}

static bool has_long_chains(const pm_patch_shape *shape, const pm_patch_product *product) {
    int64_t steps = pm_ceil_div(shape->slice_depth, pm_patch_step_depth(shape, product));
    return steps * shape->depth > pm_simt_longest_chain(product->type);
}

/* These three follow their kernels. Each gives the registers, without totals, or 0 for none. */
static int32_t lay_out_tiled(pm_patch_shape *shape, const pm_patch_product *product) {
    const pm_simt_tile *tile = shape->tile;
    int32_t words = count_words(product), sums = tile->thread_rows * tile->thread_width;
    int32_t threads = shape->block.threads = tile->rows * tile->width / sums;
    shape->rows = tile->thread_rows;
    shape->columns = tile->thread_width;
    shape->lanes = 1;
    shape->tile_rows = tile->rows;
    shape->tile_columns = tile->width;
    shape->depth = TILED_DEPTH * (sums <= SMALL_SUMS && words == 1 && !product->is_wide ? 2 : 1);
    shape->image_width = product->image.width;
    shape->factor_width = tile->width * shape->depth >= 4 * threads ? product->factor.width : 1;
    shape->block.shared_bytes =
        (uint32_t)(4 * (2 * shape->depth * (tile->rows + tile->width + 8) * words +
                        (2 * threads + tile->rows) * entry_words(product) +
                        tile->width * (product->is_wide ? 2 : 1)));
    return words == 2 ? tile->f64_registers : tile->f32_registers;
}

static int32_t lay_out_direct_conv(pm_patch_shape *shape, const pm_patch_product *product) {
    int32_t words = count_words(product);
    int32_t chunk = shape->lanes > 1 ? PATCH_GROUPED_CHUNK : shape->block.threads;
    shape->tile_rows = shape->block.threads / shape->lanes * shape->rows;
    shape->tile_columns = shape->columns;
    shape->depth = DIRECT_CONV_DEPTH;
    shape->image_width = product->image.width;
    shape->factor_width = 1;
    shape->block.shared_bytes =
        (uint32_t)(4 * (chunk * entry_words(product) +
                        shape->columns * shape->lanes * (chunk + 1) * words));
    return DIRECT_REGISTERS +
           words * ((shape->rows + 1) * shape->columns + shape->rows * shape->depth);
}

static int32_t lay_out_direct_gradient(pm_patch_shape *shape, const pm_patch_product *product) {
    int32_t words = count_words(product), sums = shape->rows * shape->columns;
    bool is_bias = product->kind == PM_PATCHES_BIAS_GRADIENT;
    shape->tile_rows = shape->rows;
    shape->tile_columns = shape->columns;
    shape->depth = is_bias ? BIAS_DEPTH : sums <= SMALL_SUMS && !product->is_wide ? 2 : 1;
    shape->image_width = product->image.width;
    shape->factor_width =
        !product->factor.along_depth && shape->columns >= 4 ? product->factor.width : 1;
    shape->block.shared_bytes = (uint32_t)(4 * words * pm_min(sums, PATCH_TEAM_SUMS) *
                                           (shape->block.threads + shape->lanes));
    return DIRECT_REGISTERS + 2 * shape->rows + shape->columns +
           words * (sums + shape->depth * (shape->rows + shape->columns));
}

static bool lay_out(pm_patch_shape *shape, const pm_patch_product *product, int64_t slices,
                    const portmem_device_info *device) {
    bool is_conv = product->kind == PM_PATCHES_CONV;
    int32_t registers = shape->tile ? lay_out_tiled(shape, product)
                        : is_conv   ? lay_out_direct_conv(shape, product)
                                    : lay_out_direct_gradient(shape, product);
    int64_t depth = product->parameters.depth;
    shape->slice_depth =
        pm_round_up(pm_max(1, pm_ceil_div(depth, slices)), pm_patch_step_depth(shape, product));
    shape->slices = pm_max(1, pm_ceil_div(depth, shape->slice_depth));

    /* Where totals cost little, a gradient always has them, and so one kernel for all extents. */
    int32_t sums = shape->rows * shape->columns;
    shape->has_totals = has_long_chains(shape, product) && !may_store_parts(shape, product);
    shape->has_totals |=
        !shape->tile && !is_conv && sums <= SMALL_SUMS && count_words(product) == 1;
    int32_t all_registers =
        registers + (shape->has_totals ? sums : 0) + (product->is_wide ? WIDE_REGISTERS : 0);
    shape->block.registers = (int32_t)pm_min(all_registers, PM_SIMT_MAX_REGISTERS);
    /* Some kernel must remain, even if it spills. */
    bool may_spill = shape->block.threads <= PM_SIMT_MIN_THREADS && (sums < 64 || !shape->tile);
    return registers > 0 && (all_registers <= PM_SIMT_MAX_REGISTERS || may_spill) &&
           pm_simt_block_fit(&shape->block, device);
}

static bool try_slices(pm_patch_shape *shape, const pm_patch_product *product, int64_t slices,
                       const portmem_device_info *device) {
    if (!lay_out(shape, product, slices, device))
        return false;
    shape->cost = pm_patch_cost(shape, product, device) +
                  pm_simt_reduce_cost(pm_patch_output(product), shape->slices, device);
    return true;
}

/* The counts worth trying just fill each multiprocessor with some number of blocks. */
bool pm_patch_shape_choose(pm_patch_shape *shape, const pm_patch_product *product,
                           uint64_t workspace_bytes, const portmem_device_info *device) {
    static const int64_t blocks_per_sm[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};
    bool fits = try_slices(shape, product, 1, device);
    int64_t tiles = pm_max(1, pm_patch_blocks(shape, product));
    int64_t most =
        pm_min(pm_simt_most_slices(pm_patch_output(product), workspace_bytes),
               product->parameters.depth / (MIN_SLICE_STEPS * pm_patch_step_depth(shape, product)));
    int64_t tried = 1;
    for (size_t i = 0; i < PM_COUNT(blocks_per_sm); i++) {
        int64_t slices =
            pm_min(most, blocks_per_sm[i] * pm_max(1, device->multiprocessors) / tiles);
        if (slices <= tried)
            continue;
        tried = slices;
        pm_patch_shape sliced = *shape;
        if (try_slices(&sliced, product, slices, device) && (!fits || sliced.cost < shape->cost)) {
            *shape = sliced;
            fits = true;
        }
    }
    return fits;
}

/* A sum in parts has no more of them than a part has terms. */
static int32_t count_part_chunks(const pm_patch_shape *shape, const pm_patch_product *product) {
    if (!may_store_parts(shape, product) || !has_long_chains(shape, product))
        return INT32_MAX;
    int64_t depth = pm_simt_longest_chain(product->type);
    while (depth < shape->slice_depth / depth)
        depth *= 2;
    return (int32_t)pm_min(INT32_MAX, depth / shape->block.threads);
}

static void define_constants(pm_step *step, const pm_patch_shape *shape,
                             const pm_patch_product *product) {
    bool is_conv = product->kind == PM_PATCHES_CONV;
    pm_simt_define_type(step, product->type, shape->slices > 1);
    pm_step_define(step, "ROWS", shape->rows);
    pm_step_define(step, "COLUMNS", shape->columns);
    pm_step_define(step, "DEPTH", shape->depth);
    pm_step_define(step, "IMAGE_WIDTH", shape->image_width);
    pm_step_define(step, "FACTOR_WIDTH", shape->factor_width);
    pm_step_define(step, "STEPS_PER_SUM",
                   shape->has_totals ? PM_SIMT_TERMS_PER_SUM / shape->depth : 0);
    pm_step_define(step, "WIDE_INDICES", product->is_wide);
    if (!shape->tile) {
        pm_step_define(step, "LANES", shape->lanes);
        pm_step_define(step, "IS_BIAS", product->kind == PM_PATCHES_BIAS_GRADIENT);
        return;
    }
    pm_step_define(step, "TILE_ROWS", shape->tile_rows);
    pm_step_define(step, "TILE_COLUMNS", shape->tile_columns);
    pm_step_define(step, "SUMS_POSITIONS", !is_conv);
    pm_step_define(step, "IMAGE_ALONG_DEPTH", product->image.along_depth);
    pm_step_define(step, "FACTOR_ALONG_DEPTH", product->factor.along_depth);
    pm_step_define(step, "QUAD_COLUMNS", product->writes_columns ? 4 : 1);
}

static void name_schedule(pm_schedule *schedule, const pm_patch_shape *shape,
                          const pm_patch_product *product) {
    char lanes[32] = "";
    if (shape->lanes > 1)
        snprintf(lanes, sizeof lanes, "-%d-groups", shape->lanes);
    if (!shape->tile && product->kind != PM_PATCHES_CONV)
        snprintf(schedule->tile, sizeof schedule->tile, "team-%d-by-%dx%d%s",
                 shape->block.threads / shape->lanes, shape->rows, shape->columns, lanes);
    else
        snprintf(schedule->tile, sizeof schedule->tile, "%s-%dx%d-by-%dx%d%s",
                 shape->tile ? "tiled" : "direct", shape->tile_rows, shape->tile_columns,
                 shape->rows, shape->columns, lanes);
}

pm_step *pm_patch_add_step(pm_schedule *schedule, const pm_patch_shape *shape,
                           const pm_patch_product *product, int64_t slice_stride, bool is_main,
                           const portmem_device_info *device) {
    simt_patches p = product->parameters;
    p.column_tiles = pm_simt_divisor(pm_ceil_div(p.columns, shape->tile_columns));
    p.group_sets = pm_simt_divisor(pm_ceil_div(p.groups, shape->lanes));
    p.slices = pm_simt_divisor(shape->slices);
    p.slice_depth = shape->slice_depth;
    p.output_slice_stride = slice_stride;
    p.part_chunks = count_part_chunks(shape, product);
    p.is_final = shape->slices == 1;
    p.output_has_quads &= shape->tile || product->writes_columns;
    const pm_program *program = shape->tile                        ? &pm_simt_patches_tiled
                                : product->kind == PM_PATCHES_CONV ? &pm_simt_patches_conv
                                                                   : &pm_simt_patches_gradient;
    pm_step *step = &schedule->steps[schedule->step_count++];
    pm_step_init(step, program, &p, (uint32_t)shape->block.threads,
                 pm_patch_blocks(shape, product));
    double occupancy = pm_simt_block_apply(&shape->block, device, step);
    define_constants(step, shape, product);
    double cost = pm_patch_cost(shape, product, device);
    pm_simt_cut_launches(step, cost, shape->block.blocks_per_sm, device);
    schedule->cost += cost;
    if (is_main) {
        schedule->main_step = schedule->step_count - 1;
        schedule->occupancy = occupancy;
        schedule->issued_multiply_adds = pm_patch_issued_multiply_adds(shape, product);
        name_schedule(schedule, shape, product);
    }
    return step;
}
