/* Ranks the tiles of a product, each with and without slices, in the unit of cost.h. */
#include "planner/simt/gemm.h"

#include "base/arithmetic.h"
#include "kernels/gemm_catalogue.h"
#include "kernels/simt/gemm_parameters.h"
#include "planner/simt/cost.h"

#include <math.h>
#include <stdio.h>

#define WARP 32
#define MIN_DEPTH 8
#define MIN_PART_DEPTH 2048
#define MAX_PART_DEPTH (1 << 30)
#define VECTOR_PART_DEPTH 256
#define MIN_SLICE_DEPTH 128
#define MAX_VECTOR_ROWS 4
#define VECTOR_THREADS 256
#define VECTOR_REGISTERS 64

#define WARPS_PER_CYCLE 4.0
#define SETUP_INSTRUCTIONS 400.0
#define CACHE_BYTES_PER_CYCLE                                                                      \
    64.0 /* of second-level traffic, as far as arithmetic does not hide it */

typedef struct tiling {
    pm_gemm_problem problem;
    const portmem_device_info *device;
    pm_simt_gemm_tile tile; /* of one row, for the vector kernel */
    pm_simt_block block;
    bool has_totals; /* a second set of sums */
    double cost;     /* of the main step */
} tiling;

static bool is_vector(const tiling *t) {
    return t->tile.rows == 1;
}

static bool is_f64(const tiling *t) {
    return t->problem.element_bytes == sizeof(double);
}

static bool fit(tiling *t) {
    t->block.registers = is_f64(t) ? t->tile.f64_registers : t->tile.f32_registers;
    if (t->has_totals)
        t->block.registers += t->tile.thread_rows * t->tile.thread_columns;
    return t->block.registers > 0 && t->block.registers <= PM_SIMT_MAX_REGISTERS &&
           pm_simt_block_fit(&t->block, t->device);
}

/* Follows product_stage.h: each thread fetches whole quads. */
static bool fit_tile(tiling *t) {
    pm_simt_gemm_tile *tile = &t->tile;
    t->block.threads = tile->rows * tile->columns / (tile->thread_rows * tile->thread_columns);
    for (; tile->depth >= MIN_DEPTH && tile->columns * tile->depth >= 4 * t->block.threads;
         tile->depth /= 2) {
        t->block.shared_bytes = (uint32_t)(2 * tile->depth * (tile->rows + tile->columns + 8) *
                                           pm_dtype_sum_bytes(t->problem.type));
        if (fit(t))
            return true;
    }
    return false;
}

/* A warp reads along one column of B, or across as many as there are. */
static bool fit_vector(tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    t->block.threads =
        t->device->max_threads_per_block >= VECTOR_THREADS ? VECTOR_THREADS : 2 * WARP;
    int32_t columns = t->block.threads / WARP;
    while (columns < t->block.threads &&
           (pm_gemm_is_b_along_k(g) ? t->block.threads / columns >= 2 * g->k
                                    : columns < pm_min(WARP, g->n)))
        columns *= 2;
    t->tile = (pm_simt_gemm_tile){.rows = 1,
                                  .columns = columns,
                                  .depth = t->block.threads / columns * SIMT_GEMM_VECTOR_LOADS,
                                  .f32_registers = VECTOR_REGISTERS,
                                  .f64_registers = 2 * VECTOR_REGISTERS};
    t->block.shared_bytes =
        (uint32_t)((t->block.threads + columns) * pm_dtype_sum_bytes(t->problem.type));
    return fit(t);
}

/* One warp's issue slots in a step. A multiprocessor serves a read of shared memory in two cycles,
 * and has half as many units for doubles at best. */
static double step_slots(const tiling *t) {
    const pm_simt_gemm_tile *tile = &t->tile;
    if (is_vector(t))
        return 2 * SIMT_GEMM_VECTOR_LOADS * WARPS_PER_CYCLE;
    double reads = tile->depth * (tile->thread_rows + tile->thread_columns) / 4.0;
    double fetches = (double)tile->depth * (tile->rows + tile->columns) / t->block.threads;
    double instructions = tile->depth * tile->thread_rows * tile->thread_columns + reads + fetches;
    return hypot(instructions + 20, (reads + fetches) * WARPS_PER_CYCLE) * (is_f64(t) ? 2 : 1);
}

/* The busiest multiprocessor is bound by its units, its cache, its blocks' latency or memory. */
static double main_cost(const tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    const pm_simt_gemm_tile *tile = &t->tile;
    int64_t blocks = pm_ceil_div(pm_gemm_blocks(g), pm_max(1, t->device->multiprocessors));
    double steps = (double)pm_ceil_div(g->slice_depth, tile->depth), slots = step_slots(t);
    double fixed =
        SETUP_INSTRUCTIONS + tile->thread_rows * tile->thread_columns * (g->d.column == 1 ? 4 : 30);
    double step_bytes = tile->depth * (tile->rows + tile->columns) * t->problem.element_bytes;
    double busy =
        (double)blocks * ((steps * slots + fixed) * t->block.threads / WARP / WARPS_PER_CYCLE +
                          steps * step_bytes / CACHE_BYTES_PER_CYCLE);
    double waiting = (double)pm_ceil_div(blocks, t->block.blocks_per_sm) *
                     (steps * fmax(slots, PM_SIMT_LOAD_LATENCY) + fixed + 2 * PM_SIMT_LOAD_LATENCY);
    double m = (double)g->m, n = (double)g->n;
    double bytes = (double)g->batch * ((m + n) * (double)g->k + m * n * (double)g->slices) *
                   t->problem.element_bytes;
    double launch = pm_simt_transfer_cost(0, t->device);
    return launch + hypot((fmax(busy, waiting) + 0.1 * fmin(busy, waiting)) *
                              pm_simt_spill_factor(t->block.registers, t->device),
                          pm_simt_transfer_cost(bytes, t->device) - launch);
}

static double total_cost(const tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    if (g->slices == 1)
        return t->cost;
    return t->cost + (double)g->slices * PM_SIMT_LOAD_LATENCY / 4 +
           pm_simt_transfer_cost((double)pm_gemm_slices_bytes(&t->problem), t->device);
}

/* Parts pass through D, which in 16 bits would round them. */
static bool has_one_part(const tiling *t) {
    return pm_dtype_is_half(t->problem.type) && t->problem.geometry.slices == 1;
}

static tiling divide(tiling t, int64_t slices) {
    pm_gemm_divide(&t.problem.geometry, t.tile.rows, t.tile.columns, slices, t.tile.depth);
    t.cost = main_cost(&t);
    return t;
}

/* A long sum is in parts, of which there are no more than a part has terms. */
static int32_t part_depth(const tiling *t) {
    if (!is_vector(t) && has_one_part(t))
        return MAX_PART_DEPTH;
    int64_t depth = is_vector(t) ? VECTOR_PART_DEPTH : MIN_PART_DEPTH;
    int64_t team = is_vector(t) ? t->block.threads / t->tile.columns : 1;
    while (depth < INT32_MAX / 4 / VECTOR_THREADS &&
           depth * depth * team < t->problem.geometry.slice_depth)
        depth *= 2;
    return (int32_t)depth;
}

static void define_tile(pm_step *step, const tiling *t) {
    pm_step_define(step, "TILE_ROWS", t->tile.rows);
    pm_step_define(step, "TILE_COLUMNS", t->tile.columns);
    pm_step_define(step, "ROWS", t->tile.thread_rows);
    pm_step_define(step, "COLUMNS", t->tile.thread_columns);
    pm_step_define(step, "DEPTH", t->tile.depth);
    pm_step_define(step, "STEPS_PER_SUM",
                   t->has_totals ? pm_simt_longest_chain(t->problem.type) / t->tile.depth : 0);
    pm_step_define(step, "A_ALONG_K", pm_gemm_is_a_along_k(&t->problem.geometry));
    pm_step_define(step, "B_ALONG_K", pm_gemm_is_b_along_k(&t->problem.geometry));
}

static void add_candidate(const tiling *t, pm_candidates *candidates) {
    const gemm_geometry *g = &t->problem.geometry;
    pm_schedule schedule = {.engine = PORTMEM_ENGINE_SIMT, .cost = total_cost(t)};
    simt_gemm_parameters parameters = {.part_depth = part_depth(t),
                                       .is_b_along_k = pm_gemm_is_b_along_k(g)};
    char name[32] = "vector";
    if (!is_vector(t))
        snprintf(name, sizeof name, "tiled-%dx%d", t->tile.rows, t->tile.columns);
    pm_step *step = pm_gemm_start_schedule(&schedule, &t->problem, name,
                                           is_vector(t) ? &pm_simt_gemm_vector_program
                                                        : &pm_simt_gemm_tiled_program,
                                           &parameters, (uint32_t)t->block.threads);
    schedule.occupancy = pm_simt_block_apply(&t->block, t->device, step);
    if (!is_vector(t))
        define_tile(step, t);
    pm_simt_cut_launches(step, t->cost, t->block.blocks_per_sm, t->device);
    schedule.issued_multiply_adds = (double)g->batch * (double)(g->row_tiles * g->tile_rows) *
                                    (double)(g->column_tiles * g->tile_columns) *
                                    (double)pm_round_up(g->k, is_vector(t) ? 1 : t->tile.depth);
    pm_candidates_add(candidates, &schedule);
}

static void add_with_totals(tiling t, pm_candidates *candidates) {
    t.has_totals = true;
    if (t.problem.geometry.k > MAX_PART_DEPTH || !fit(&t))
        return;
    t.cost = main_cost(&t);
    add_candidate(&t, candidates);
}

static void add_candidates(const tiling *start, uint64_t workspace_bytes,
                           pm_candidates *candidates) {
    tiling whole = divide(*start, 1), sliced = whole;
    if (!is_vector(&whole) && has_one_part(&whole) &&
        whole.problem.geometry.k > pm_simt_longest_chain(whole.problem.type))
        add_with_totals(whole, candidates);
    else
        add_candidate(&whole, candidates);
    int64_t most = pm_min(pm_gemm_most_slices(&start->problem, workspace_bytes),
                          start->problem.geometry.k / MIN_SLICE_DEPTH);
    double least_cost = 2 * whole.cost;
    for (int64_t slices = 2; slices <= most; slices += 1 + slices / 8) {
        tiling t = divide(*start, slices);
        if (t.problem.geometry.slices > 1 && total_cost(&t) < least_cost) {
            sliced = t;
            least_cost = total_cost(&t);
        }
    }
    if (sliced.problem.geometry.slices > 1)
        add_candidate(&sliced, candidates);
}

/* Transposing serves only to bring a short side of D to where a kernel has its own. */
static void plan_direction(const pm_gemm_problem *problem, bool is_transposed,
                           const pm_request *request, pm_candidates *candidates) {
    const gemm_geometry *g = &problem->geometry;
    tiling t = {.problem = *problem, .device = request->device};
    bool is_too_long_to_tile = pm_dtype_is_half(problem->type) && g->k > MAX_PART_DEPTH;
    if ((g->m <= MAX_VECTOR_ROWS || is_too_long_to_tile) && fit_vector(&t))
        add_candidates(&t, request->workspace_limit_bytes, candidates);
    for (int i = 0; i < PM_SIMT_GEMM_TILE_COUNT; i++) {
        t.tile = pm_simt_gemm_tiles[i];
        bool is_narrow = t.tile.columns < t.tile.rows;
        if ((is_narrow ? g->n <= t.tile.columns : !is_transposed) && fit_tile(&t))
            add_candidates(&t, request->workspace_limit_bytes, candidates);
    }
}

void pm_simt_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                       pm_candidates *candidates) {
    pm_gemm_problem transposed = pm_gemm_transposed(problem);
    plan_direction(problem, false, request, candidates);
    plan_direction(&transposed, true, request, candidates);
}
