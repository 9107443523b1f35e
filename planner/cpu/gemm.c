/* Divides a product among the cores, for each kernel and both directions. Costs are in the time of
 * one vector multiply-add. */
#include "planner/cpu/gemm.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "kernels/cpu/catalogue.h"
#include "kernels/cpu/gemm_parameters.h"
#include "kernels/gemm_catalogue.h"

#include <math.h>
#include <stdio.h>

#define MAX_CACHE_BYTES ((int64_t)1 << 20) /* some drivers call all of a larger cache local */
#define USUAL_DEPTH 384
#define SHALLOW_DEPTH 64
#define MAX_DEPTH 1024
#define SHALLOW_ROWS 32   /* up to here, a row of B is read in long runs, at a shallow depth */
#define PREFETCH_ROWS 256 /* up to here, the wait for B would show */
#define MAX_TILE_ROWS 4096
#define VECTOR_DEPTH 2048
#define VECTOR_COLUMNS 2048
#define MAX_VECTOR_ROWS 4
#define CHUNKS_PER_STORE 64 /* of a long sum, which so stays short at each of three levels */
#define MIN_SLICE_DEPTH 256
#define MIN_PACKED_SIDE 128

#define MEMORY_COST 6.0 /* of a vector from beyond the core's caches */
#define TASK_COST 500.0
#define WAKE_COST 10000.0 /* of a second core */
#define LAUNCH_COST 60000.0
#define REPORT_COST 1e9

/* PoCL compiles a kernel again for a larger grid, which would be inside a run. */
#define MAX_LAUNCH_BLOCKS 65000

typedef struct tiling {
    pm_gemm_problem problem;
    cpu_gemm_parameters parameters; /* but for its geometry */
    int64_t cores;
    int64_t cache_bytes;
    int64_t lanes;
    int64_t block_rows;
    int64_t block_vectors; /* 0 for the vector kernel */
    int64_t local_bytes;
    int64_t packed_bytes; /* if above 0, B is packed once, into the workspace */
    double cost;
} tiling;

static int64_t sum_bytes(const tiling *t) {
    return pm_dtype_sum_bytes(t->problem.type);
}

static int64_t block_columns(const tiling *t) {
    return t->lanes * pm_max(1, t->block_vectors);
}

static int64_t line_bytes(const tiling *t, int64_t elements) {
    return pm_round_up(elements * sum_bytes(t), CPU_GEMM_LINE_BYTES);
}

static bool is_shallow(const tiling *t) {
    return t->problem.geometry.m <= SHALLOW_ROWS && !t->parameters.is_b_along_k;
}

/* Panels leave room in the cache for A and D, and for the next chunk of B if that is prefetched. */
static int64_t panel_elements(const tiling *t) {
    return t->cache_bytes / 8 * (t->parameters.prefetches_b ? 1 : 3) / sum_bytes(t);
}

static bool has_long_sums(const tiling *t) {
    return t->problem.geometry.k > CHUNKS_PER_STORE * USUAL_DEPTH;
}

/* The rows of A that wait in local memory: turned, or widened. */
static int64_t count_staged_rows(const tiling *t) {
    if (!pm_gemm_is_a_along_k(&t->problem.geometry))
        return CPU_GEMM_STAGED_STRIPS * t->block_rows;
    return pm_dtype_is_half(t->problem.type) ? t->block_rows : 0;
}

static int64_t deepest_chunk(const tiling *t, int64_t columns) {
    int64_t most =
        pm_min(MAX_DEPTH, panel_elements(t) / pm_max(columns, 2 * count_staged_rows(t) + 1));
    return pm_max(1, most / t->lanes) * t->lanes;
}

/* A 16-bit D cannot hold a sum in the making. */
static bool keeps_totals(const tiling *t, int64_t columns) {
    return has_long_sums(t) || is_shallow(t) ||
           (pm_dtype_is_half(t->problem.type) && t->problem.geometry.k > deepest_chunk(t, columns));
}

static i32 chunks_per_store(const tiling *t, int64_t usual) {
    return pm_dtype_is_half(t->problem.type) ? INT32_MAX : (i32)usual;
}

static int64_t widest_tile(const tiling *t) {
    if (t->block_vectors == 0)
        return pm_min(VECTOR_COLUMNS, t->cache_bytes / 64);
    int64_t usual = USUAL_DEPTH * (int64_t)sizeof(float) / sum_bytes(t);
    int64_t depth = pm_min(t->problem.geometry.k, is_shallow(t) ? SHALLOW_DEPTH : usual);
    return pm_max(1, panel_elements(t) / pm_max(depth, SHALLOW_DEPTH) / block_columns(t)) *
           block_columns(t);
}

static int64_t tallest_tile(const tiling *t, int64_t columns) {
    if (t->block_vectors == 0)
        return 1;
    int64_t rows =
        keeps_totals(t, columns) ? t->cache_bytes / 4 / sum_bytes(t) / columns : MAX_TILE_ROWS;
    return pm_round_up(pm_max(1, rows), t->block_rows);
}

/* These two set the chunks and the local memory of a divided problem, and give a task's cost. */
static double lay_out_vector(tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    cpu_gemm_parameters *p = &t->parameters;
    p->chunk_depth = (i32)pm_min(VECTOR_DEPTH * (p->is_b_along_k ? 4 : 1), t->cache_bytes / 32);
    p->chunks_per_store = chunks_per_store(t, CHUNKS_PER_STORE);
    p->totals_at = (i32)line_bytes(t, pm_round_up(g->tile_columns, 16));
    p->a_at = 2 * p->totals_at;
    t->local_bytes = p->a_at + line_bytes(t, pm_min(p->chunk_depth, g->slice_depth));
    double depth = (double)g->slice_depth, columns = (double)pm_min(g->tile_columns, g->n);
    double run = p->is_b_along_k ? depth : columns, runs = p->is_b_along_k ? columns : depth;
    double vectors = runs * (floor(run / (double)t->lanes) + 1);
    double tails = p->is_b_along_k ? columns * (double)(t->lanes + g->k % t->lanes) : 0;
    double staging = depth * (g->a.column == 1 ? MEMORY_COST / (double)t->lanes : MEMORY_COST);
    return vectors * MEMORY_COST + tails + staging + (g->d.column == 1 ? 1 : 4) * columns;
}

static double lay_out_blocks(tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    cpu_gemm_parameters *p = &t->parameters;
    bool stages_a = !pm_gemm_is_a_along_k(g);
    int64_t chunks = pm_ceil_div(g->slice_depth, deepest_chunk(t, g->tile_columns));
    p->chunk_depth = (i32)pm_round_up(pm_ceil_div(g->slice_depth, chunks), t->lanes);
    bool has_totals = chunks > 1 && keeps_totals(t, g->tile_columns);
    p->chunks_per_store =
        has_totals ? chunks_per_store(t, CHUNKS_PER_STORE * (is_shallow(t) ? 4L : 1)) : 1;
    int64_t panels = g->tile_columns / block_columns(t), block = t->block_rows * block_columns(t);
    p->totals_at =
        (i32)(panels * (line_bytes(t, p->chunk_depth * block_columns(t)) + CPU_GEMM_LINE_BYTES));
    p->a_at = p->totals_at +
              (i32)line_bytes(t, has_totals ? (int64_t)g->tile_rows * g->tile_columns : block);
    t->local_bytes = p->a_at + line_bytes(t, count_staged_rows(t) * p->chunk_depth);

    double depth = (double)g->slice_depth, lanes = (double)t->lanes;
    double vectors = g->tile_columns / lanes, sums = g->tile_rows * vectors;
    double loads = 1.0 / (double)t->block_rows + 1.0 / (double)t->block_vectors;
    double stores = (double)pm_ceil_div(chunks, p->chunks_per_store);
    double loose_columns = (double)(g->n % t->lanes) / (double)pm_max(1, g->column_tiles);
    return sums * depth * (1 + 0.15 * loads) +
           depth * (vectors * (MEMORY_COST + 4 * p->is_b_along_k) + loose_columns) +
           g->tile_rows * depth / lanes * (stages_a ? 3 : 0.5) * MEMORY_COST +
           sums * (4 * (double)chunks + stores * (g->d.column == 1 ? MEMORY_COST : 6 * lanes));
}

static void consider(tiling *best, tiling t, int64_t rows, int64_t columns, int64_t slices) {
    gemm_geometry *g = &t.problem.geometry;
    pm_gemm_divide(g, rows, columns, slices, t.lanes);
    double task = TASK_COST + (t.block_vectors ? lay_out_blocks(&t) : lay_out_vector(&t));
    int64_t tasks = pm_gemm_blocks(g);
    t.cost = task * (double)pm_ceil_div(tasks, t.cores) + (tasks > 1 ? WAKE_COST : 0);
    if (g->slices > 1)
        t.cost +=
            LAUNCH_COST + (double)g->slice_stride * (double)(g->slices + 30) / (double)t.cores;
    t.local_bytes += CPU_GEMM_LINE_BYTES;
    if (t.cost < best->cost && t.local_bytes <= t.cache_bytes)
        *best = t;
}

/* The size of a tile, if an extent is cut into so many. */
static int64_t share(int64_t extent, int64_t parts, int64_t multiple) {
    return pm_round_up(pm_max(1, pm_ceil_div(extent, parts)), multiple);
}

/* From the fewest tiles that fit the cache, up to enough for every core. */
static tiling divide(const tiling *start, int64_t slices) {
    const gemm_geometry *g = &start->problem.geometry;
    tiling best = {.cost = INFINITY};
    int64_t least_across = pm_max(1, pm_ceil_div(g->n, widest_tile(start)));
    for (int64_t right = 0; right <= start->cores; right += 1 + right / 2) {
        int64_t columns = share(g->n, least_across + right, block_columns(start));
        int64_t least_down = pm_max(1, pm_ceil_div(g->m, tallest_tile(start, columns)));
        for (int64_t down = 0; down < start->cores; down += 1 + down / 2)
            consider(&best, *start, share(g->m, least_down + down, start->block_rows), columns,
                     slices);
    }
    return best;
}

static void define_block(pm_step *step, const tiling *t, bool stages_a) {
    pm_step_define(step, "BLOCK_SLOTS", t->block_rows);
    pm_step_define(step, "BLOCK_CHANNELS", t->block_vectors);
    pm_step_define(step, "STAGES_A", stages_a);
    pm_step_define(step, "PACKS_LOCALLY", t->packed_bytes == 0);
}

static int64_t count_packed_chunks(const tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    return g->column_tiles * pm_ceil_div(g->k, t->parameters.chunk_depth);
}

static void add_pack_step(pm_schedule *schedule, tiling *t) {
    pm_step *step = &schedule->steps[schedule->step_count++];
    t->parameters.geometry = t->problem.geometry;
    pm_step_init(step, &pm_cpu_gemm_pack_program, &t->parameters, 1, count_packed_chunks(t));
    pm_step_define(step, "STORAGE", t->problem.type);
    pm_step_define(step, "LANES", t->lanes);
    define_block(step, t, false);
    step->blocks_per_launch = MAX_LAUNCH_BLOCKS;
    step->operands[0].slot = t->problem.is_swapped ? PM_SLOT_GEMM_A : PM_SLOT_GEMM_B;
    step->operands[1].slot = PM_SLOT_WORKSPACE;
}

static void add_candidate(tiling *t, pm_candidates *candidates) {
    const gemm_geometry *g = &t->problem.geometry;
    pm_schedule schedule = {.engine = PORTMEM_ENGINE_CPU, .cost = t->cost};
    char name[32] = "vector";
    if (t->block_vectors)
        snprintf(name, sizeof name, "block-%dx%d%s", (int)t->block_rows, (int)block_columns(t),
                 t->packed_bytes ? "-packed" : "");
    if (t->packed_bytes)
        add_pack_step(&schedule, t);
    pm_step *step = pm_gemm_start_schedule(&schedule, &t->problem, name,
                                           t->block_vectors ? &pm_cpu_gemm_blocks_program
                                                            : &pm_cpu_gemm_vector_program,
                                           &t->parameters, 1);
    pm_step_define(step, "LANES", t->lanes);
    if (t->block_vectors)
        define_block(step, t, !pm_gemm_is_a_along_k(g));
    if (t->packed_bytes) {
        step->operands[1].slot = PM_SLOT_WORKSPACE;
        schedule.workspace_bytes = (uint64_t)t->packed_bytes;
    }
    step->shared_bytes = (uint32_t)t->local_bytes;
    step->blocks_per_launch = MAX_LAUNCH_BLOCKS;
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)step->blocks / fmax(1, t->cost / REPORT_COST)), t->cores);
    bool pads_columns = t->block_vectors || !t->parameters.is_b_along_k;
    schedule.issued_multiply_adds = (double)g->batch * (double)pm_round_up(g->m, t->block_rows) *
                                    (double)pm_round_up(g->n, pads_columns ? block_columns(t) : 1) *
                                    (double)g->k;
    pm_candidates_add(candidates, &schedule);
}

/* Packing once pays where many tiles share their columns. A tile still has to read the panels. Only
 * the largest register block is offered, since each is a kernel to compile. */
static void add_packed_candidate(tiling t, uint64_t workspace_bytes, pm_candidates *candidates) {
    const gemm_geometry *g = &t.problem.geometry;
    if (g->batch != 1 || pm_min(g->m, pm_min(g->n, g->k)) < MIN_PACKED_SIDE || g->d.column != 1 ||
        t.block_rows == 1 || t.block_rows == PM_CPU_MAX_BLOCK_SLOTS)
        return;
    t.packed_bytes = pm_saturating_add(
        pm_saturating_mul(count_packed_chunks(&t), t.parameters.totals_at), CPU_GEMM_LINE_BYTES);
    double vectors = (double)g->k * (double)g->n / (double)(t.lanes * t.cores);
    double packing = MEMORY_COST + 4 * t.parameters.is_b_along_k;
    t.cost += LAUNCH_COST + vectors * (packing + MEMORY_COST -
                                       (double)g->row_tiles * (packing - MEMORY_COST / 2));
    if ((uint64_t)t.packed_bytes <= workspace_bytes && t.packed_bytes < INT64_MAX)
        add_candidate(&t, candidates);
}

/* The best division that takes no workspace, and the best with slices, if the cores want work. */
static void add_candidates(const tiling *start, uint64_t workspace_bytes,
                           pm_candidates *candidates) {
    tiling whole = divide(start, 1), sliced = {.cost = 2 * whole.cost};
    if (isinf(whole.cost))
        return;
    add_candidate(&whole, candidates);
    add_packed_candidate(whole, workspace_bytes, candidates);
    int64_t most = pm_min(pm_gemm_most_slices(&start->problem, workspace_bytes),
                          pm_min(start->cores, start->problem.geometry.k / MIN_SLICE_DEPTH));
    for (int64_t slices = most; slices > 1; slices /= 2) {
        tiling t = divide(start, slices);
        sliced = t.cost < sliced.cost ? t : sliced;
    }
    if (sliced.problem.geometry.slices > 1)
        add_candidate(&sliced, candidates);
}

static void plan_direction(const pm_gemm_problem *problem, const pm_request *request,
                           pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    const gemm_geometry *g = &problem->geometry;
    pm_cpu_block block = {.lanes = pm_cpu_lanes(device->vector_width), .fold_phases = 1};
    tiling start = {
        .problem = *problem,
        .parameters = {.is_b_along_k = pm_gemm_is_b_along_k(g),
                       .prefetches_b = g->m <= PREFETCH_ROWS},
        .cores = pm_max(1, device->multiprocessors),
        .cache_bytes = pm_min(MAX_CACHE_BYTES, (int64_t)device->shared_bytes_per_block),
        .lanes = block.lanes * (int64_t)sizeof(float) / pm_dtype_sum_bytes(problem->type),
        .block_rows = 1,
    };
    if (g->m <= MAX_VECTOR_ROWS)
        add_candidates(&start, request->workspace_limit_bytes, candidates);
    for (block.channels = 1; block.channels <= 4; block.channels *= 2) {
        start.block_vectors = block.channels;
        start.block_rows = pm_cpu_fit_slots(&block);
        if (start.block_rows > block.channels)
            add_candidates(&start, request->workspace_limit_bytes, candidates);
    }
}

portmem_status pm_cpu_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                                pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    if (device->backend != PORTMEM_BACKEND_OPENCL || device->kind != PORTMEM_DEVICE_CPU)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the cpu engine needs an OpenCL CPU device, which %s is not", device->name);
    pm_gemm_problem transposed = pm_gemm_transposed(problem);
    plan_direction(problem, request, candidates);
    plan_direction(&transposed, request, candidates);
    return PORTMEM_OK;
}
