#include "planner/tensor/tiling.h"

#include "base/arithmetic.h"
#include "planner/occupancy.h"
#include "planner/simt/cost.h"
#include "planner/simt/steps.h"
#include "planner/tensor/cost.h"
#include "planner/tensor/shape.h"

#include <stdio.h>
#include <string.h>

#define MAX_SLICES 512
#define MAX_SLICED_TILES 65536
#define ADD_BLOCKS_PER_SM 16

/* Tensor cores truncate their sums, so each mma.sync may add an error of 2^-23, of one sign. A
 * longer chain of them than this gets a second set of sums. */
#define MAX_CHAIN 1024

/* Far more than a tile reaches past the end of anything. */
#define MAX_NARROW_COUNT (INT32_MAX - 4096)

/* Indexed by whether they have long sums. One that does not fit has no tile. */
typedef pm_tensor_shape shape_pair[2];

static int64_t count_chain(const pm_tensor_product *product, int64_t terms) {
    return pm_saturating_mul(
        pm_ceil_div(terms, pm_tensor_mma_depth(product->type)),
        pm_saturating_mul(product->most_rounds,
                          pm_ceil_div(product->window.taps, product->window.fold)));
}

/* Into at most `slices` slices. */
static bool divide(const pm_tensor_product *product, const shape_pair shapes, int64_t slices,
                   pm_tensor_tiling *tiling) {
    int64_t terms = pm_max(1, pm_ceil_div(product->terms, slices));
    const pm_tensor_shape *shape = &shapes[count_chain(product, terms) > MAX_CHAIN];
    if (!shape->tile)
        return false;
    int32_t whole_rows = shape->tile->rows - (product->window.shifts - 1);
    *tiling = (pm_tensor_tiling){.shape = *shape,
                                 .stored_rows = whole_rows - whole_rows % product->row_alignment,
                                 .column_tiles = pm_ceil_div(product->columns, shape->columns),
                                 .slice_terms = pm_round_up(terms, shape->depth)};
    tiling->row_tiles = pm_ceil_div(product->rows, tiling->stored_rows);
    tiling->tiles = tiling->row_tiles * tiling->column_tiles * product->repeats;
    tiling->slices = pm_max(1, pm_ceil_div(product->terms, tiling->slice_terms));
    return true;
}

static double total_cost(const pm_tensor_product *product, const pm_tensor_tiling *tiling) {
    return pm_tensor_multiply_cost(product, tiling) + pm_tensor_finish_cost(product, tiling);
}

static int find_for_tile(const pm_tensor_product *product, const pm_tensor_tile *tile,
                         pm_tensor_tiling *tilings) {
    shape_pair shapes;
    for (int is_long = 0; is_long < 2; is_long++)
        if (!pm_tensor_shape_fit(product, tile, is_long, &shapes[is_long]))
            shapes[is_long].tile = NULL;
    int whole = divide(product, shapes, 1, &tilings[0]), count = whole;
    double least_cost = whole ? total_cost(product, &tilings[0]) : 0;
    int64_t most = pm_min(MAX_SLICES, product->terms / pm_tensor_mma_depth(product->type));
    for (int64_t slices = 2; slices <= most; slices += 1 + slices / 8) {
        pm_tensor_tiling sliced;
        if (!divide(product, shapes, slices, &sliced) || sliced.slices == 1)
            continue;
        if (sliced.tiles == 0 || sliced.tiles > MAX_SLICED_TILES ||
            pm_tensor_slices_bytes(&sliced) > product->workspace_limit_bytes)
            break;
        double cost = total_cost(product, &sliced);
        if (count == 0 || cost < least_cost) {
            tilings[whole] = sliced;
            least_cost = cost;
            count = whole + 1;
        }
    }
    return count;
}

static int find_among_tiles(const pm_tensor_product *product, bool takes_any_width,
                            pm_tensor_tiling *tilings) {
    int64_t width = product->columns * product->window.fold;
    int count = 0;
    for (int i = 0; i < PM_TENSOR_TILE_COUNT; i++) {
        const pm_tensor_tile *tile = &pm_tensor_tiles[i];
        if (takes_any_width || (width >= tile->least_width && width <= tile->most_width))
            count += find_for_tile(product, tile, tilings + count);
    }
    return count;
}

int pm_tensor_find_tilings(const pm_tensor_product *product,
                           pm_tensor_tiling tilings[PM_TENSOR_MAX_TILINGS]) {
    int count = find_among_tiles(product, false, tilings);
    return count > 0 ? count : find_among_tiles(product, true, tilings);
}

static bool has_wide_counts(const pm_tensor_product *product, const pm_tensor_tiling *tiling) {
    return pm_max(pm_max(product->rows, product->columns), tiling->tiles) > MAX_NARROW_COUNT ||
           pm_max(product->terms, count_chain(product, product->terms)) > MAX_NARROW_COUNT;
}

static pm_step *add_pass(pm_schedule *schedule, const pm_tensor_launch *launch,
                         const pm_tensor_tiling *tiling, i32 pass, int64_t slices) {
    tensor_slicing slicing = {.terms = tiling->slice_terms, .slices = (i32)slices, .pass = pass};
    if (pass != TENSOR_PASS_WHOLE)
        slicing.tiles = pm_simt_divisor(tiling->tiles);
    pm_step *step = &schedule->steps[schedule->step_count++];
    *step = launch->step;
    step->blocks = tiling->tiles * (pass == TENSOR_PASS_SLICE ? slices : 1);
    memcpy((char *)step->parameters + launch->slicing_offset, &slicing, sizeof slicing);
    return step;
}

static void add_finish(pm_schedule *schedule, const pm_tensor_product *product,
                       const pm_tensor_tiling *tiling, const pm_tensor_launch *launch) {
    pm_step_operand workspace =
        launch->step.operands[launch->step.variant.program->operand_count - 1];
    int64_t slices = tiling->slices, bytes = (int64_t)pm_tensor_slices_bytes(tiling);
    double cost = pm_tensor_finish_cost(product, tiling);
    if (slices > PM_TENSOR_FEW_SLICES) {
        tensor_add_parameters add = {.quads = bytes / slices / TENSOR_CHUNK_BYTES,
                                     .slices = slices};
        pm_step *step = &schedule->steps[schedule->step_count++];
        pm_step_init(step, &pm_tensor_add_slices, &add, TENSOR_ADD_THREADS,
                     pm_ceil_div(add.quads, TENSOR_ADD_THREADS));
        step->operands[0] = workspace;
        step->needed_slot = launch->step.needed_slot;
        pm_simt_cut_launches(step, cost, ADD_BLOCKS_PER_SM, product->device);
        slices = 1;
    }
    pm_simt_cut_launches(add_pass(schedule, launch, tiling, TENSOR_PASS_FINISH, slices), cost,
                         tiling->shape.blocks_per_sm, product->device);
    schedule->cost += cost;
    schedule->workspace_bytes = workspace.offset_bytes + (uint64_t)bytes;
}

static void describe(pm_schedule *schedule, const pm_tensor_product *product,
                     const pm_tensor_tiling *tiling) {
    const pm_tensor_shape *shape = &tiling->shape;
    const pm_tensor_tile *tile = shape->tile;
    const pm_step *step = &schedule->steps[schedule->main_step];
    schedule->engine = PORTMEM_ENGINE_TENSOR;
    snprintf(schedule->tile, sizeof schedule->tile, "mma-%dx%d-by-%dx%d%s", tile->rows, tile->width,
             tile->warp_rows, tile->warp_width, tiling->slices > 1 ? "-split" : "");
    schedule->issued_multiply_adds = (double)tiling->tiles * tile->rows * shape->columns *
                                     (double)pm_round_up(product->terms, shape->depth) *
                                     product->window.taps * product->mean_rounds;
    pm_block_needs needs = {(uint32_t)shape->threads, (uint32_t)step->register_cap, 1,
                            shape->shared_bytes};
    pm_occupancy occupancy;
    schedule->occupancy =
        pm_occupancy_find(product->device, &needs, &occupancy) ? occupancy.fraction : -1;
}

void pm_tensor_add_steps(pm_schedule *schedule, const pm_tensor_product *product,
                         const pm_tensor_tiling *tiling, const pm_tensor_launch *launch) {
    pm_tensor_launch shaped = *launch;
    pm_tensor_shape_apply(&tiling->shape, product, &shaped.step);
    pm_step_define(&shaped.step, "WIDE_INDICES",
                   launch->needs_wide_indices || has_wide_counts(product, tiling));
    bool is_sliced = tiling->slices > 1;
    double cost = pm_tensor_multiply_cost(product, tiling);
    schedule->main_step = schedule->step_count;
    pm_step *step = add_pass(schedule, &shaped, tiling,
                             is_sliced ? TENSOR_PASS_SLICE : TENSOR_PASS_WHOLE, tiling->slices);
    pm_simt_cut_launches(step, cost, tiling->shape.blocks_per_sm, product->device);
    schedule->cost += cost;
    if (is_sliced)
        add_finish(schedule, product, tiling, &shaped);
    describe(schedule, product, tiling);
}
