/* Divides a GEMM among the cores, for each kernel and both directions. Costs are in the time of
 * one vector multiply-add. */
#include "planner/cpu/engine.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "kernels/cpu/catalogue.h"
#include "kernels/cpu/gemm_parameters.h"
#include "planner/cpu/limits.h"

#include <math.h>
#include <stdio.h>

#define USUAL_KC 384
#define SHORT_KC 256
#define SHALLOW_KC 64
#define LARGE_A_CACHES 2
#define MAX_KC 1024
#define SHALLOW_ROWS 32   /* up to here, a row of B is read in long runs, in short K blocks */
#define PREFETCH_ROWS 256 /* up to here, the wait for B would show */
#define MAX_TILE_ROWS 4096
#define VECTOR_KC 2048
#define VECTOR_COLUMNS 2048
#define MAX_VECTOR_ROWS 4
#define K_BLOCKS_PER_STORE 64 /* of a long sum, which so stays short at each of three levels */
#define MIN_SPLIT_K 256
#define MIN_PACKED_SIDE 128

#define MEMORY_COST 6.0 /* of a vector from beyond the core's caches */
#define TASK_COST 500.0
#define WAKE_COST 10000.0 /* of a second core */
#define LAUNCH_COST 60000.0
#define REPORT_COST 1e9

typedef struct tiling {
    pm_gemm_problem problem;
    cpu_gemm_parameters parameters; /* but for its geometry */
    int64_t cores;
    int64_t cache_bytes;
    int64_t lanes;
    int64_t block_rows;
    int64_t block_vectors; /* 0 for the vector kernel */
    int64_t row_k;         /* 2 with the dot product of kernels/cpu/pairs.h, and else 1 */
    int64_t local_bytes;
    int64_t packed_bytes; /* if above 0, B is packed once, into the workspace */
    double cost;
} tiling;

static int64_t acc_bytes(const tiling *t) {
    return pm_dtype_acc_bytes(t->problem.type);
}

static int64_t block_columns(const tiling *t) {
    return t->lanes * pm_max(1, t->block_vectors);
}

static int64_t line_bytes(const tiling *t, int64_t elements) {
    return pm_round_up(elements * acc_bytes(t), CPU_GEMM_LINE_BYTES);
}

static bool is_shallow(const tiling *t) {
    return t->problem.geometry.m <= SHALLOW_ROWS && !t->parameters.is_b_along_k;
}

/* Such an A comes from memory again for each tile along N, so tiles had better be wide than K
 * blocks long. */
static bool has_large_a(const tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    return g->m > SHALLOW_ROWS &&
           pm_saturating_mul(g->m, g->k) > LARGE_A_CACHES * t->cache_bytes / acc_bytes(t);
}

/* Panels leave room in the cache for A and D, and for the next K block of B if that is prefetched.
 */
static int64_t panel_elements(const tiling *t) {
    int64_t eighths = !t->parameters.prefetches_b ? 3 : has_large_a(t) ? 2 : 1;
    return t->cache_bytes / 8 * eighths / acc_bytes(t) * t->row_k;
}

static bool has_long_k(const tiling *t) {
    return t->problem.geometry.k > K_BLOCKS_PER_STORE * USUAL_KC;
}

/* The rows of A that wait in local memory: turned, or widened. */
static int64_t count_staged_rows(const tiling *t) {
    if (!pm_gemm_is_a_along_k(&t->problem.geometry))
        return CPU_GEMM_STAGED_STRIPS * t->block_rows;
    return pm_dtype_is_half(t->problem.type) ? t->block_rows : 0;
}

static int64_t longest_kc(const tiling *t, int64_t columns) {
    int64_t most =
        pm_min(MAX_KC, panel_elements(t) / pm_max(columns, 2 * count_staged_rows(t) + 1));
    return pm_max(1, most / t->lanes) * t->lanes;
}

/* A 16-bit D cannot hold a sum in the making. */
static bool keeps_outer_acc(const tiling *t, int64_t columns) {
    return has_long_k(t) || is_shallow(t) ||
           (pm_dtype_is_half(t->problem.type) && t->problem.geometry.k > longest_kc(t, columns));
}

static i32 k_blocks_per_store(const tiling *t, int64_t usual) {
    return pm_dtype_is_half(t->problem.type) ? INT32_MAX : (i32)usual;
}

static int64_t widest_tile(const tiling *t) {
    if (t->block_vectors == 0)
        return pm_min(VECTOR_COLUMNS, t->cache_bytes / 64);
    int64_t floats = t->parameters.prefetches_b && has_large_a(t) ? SHORT_KC : USUAL_KC;
    int64_t usual = floats * (int64_t)sizeof(float) / acc_bytes(t) * t->row_k;
    int64_t kc = pm_min(t->problem.geometry.k, is_shallow(t) ? SHALLOW_KC : usual);
    return pm_max(1, panel_elements(t) / pm_max(kc, SHALLOW_KC) / block_columns(t)) *
           block_columns(t);
}

static int64_t tallest_tile(const tiling *t, int64_t columns) {
    if (t->block_vectors == 0)
        return 1;
    int64_t rows =
        keeps_outer_acc(t, columns) ? t->cache_bytes / 4 / acc_bytes(t) / columns : MAX_TILE_ROWS;
    return pm_round_up(pm_max(1, rows), t->block_rows);
}

/* These two set the K blocks and the local memory of a divided problem, and give a task's cost. */
static double lay_out_vector(tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    cpu_gemm_parameters *p = &t->parameters;
    p->kc = (i32)pm_min(VECTOR_KC * (p->is_b_along_k ? 4 : 1), t->cache_bytes / 32);
    p->k_blocks_per_store = k_blocks_per_store(t, K_BLOCKS_PER_STORE);
    p->outer_acc_at = (i32)line_bytes(t, pm_round_up(g->tile_n, 16));
    p->a_at = 2 * p->outer_acc_at;
    t->local_bytes = p->a_at + line_bytes(t, pm_min(p->kc, g->k_per_split));
    double kc = (double)g->k_per_split, columns = (double)pm_min(g->tile_n, g->n);
    double run = p->is_b_along_k ? kc : columns, runs = p->is_b_along_k ? columns : kc;
    double vectors = runs * (floor(run / (double)t->lanes) + 1);
    double tails = p->is_b_along_k ? columns * (double)(t->lanes + g->k % t->lanes) : 0;
    double staging = kc * (g->a.column == 1 ? MEMORY_COST / (double)t->lanes : MEMORY_COST);
    return vectors * MEMORY_COST + tails + staging + (g->d.column == 1 ? 1 : 4) * columns;
}

static double lay_out_blocks(tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    cpu_gemm_parameters *p = &t->parameters;
    bool stages_a = !pm_gemm_is_a_along_k(g);
    int64_t k_blocks = pm_ceil_div(g->k_per_split, longest_kc(t, g->tile_n));
    p->kc = (i32)pm_round_up(pm_ceil_div(g->k_per_split, k_blocks), t->lanes);
    bool has_outer_acc = k_blocks > 1 && keeps_outer_acc(t, g->tile_n);
    p->k_blocks_per_store =
        has_outer_acc ? k_blocks_per_store(t, K_BLOCKS_PER_STORE * (is_shallow(t) ? 4L : 1)) : 1;
    int64_t panels = g->tile_n / block_columns(t), block = t->block_rows * block_columns(t);
    p->outer_acc_at =
        (i32)(panels * (line_bytes(t, p->kc / t->row_k * block_columns(t)) + CPU_GEMM_LINE_BYTES));
    p->a_at = p->outer_acc_at +
              (i32)line_bytes(t, has_outer_acc ? (int64_t)g->tile_m * g->tile_n : block);
    t->local_bytes = p->a_at + line_bytes(t, count_staged_rows(t) * p->kc / t->row_k);

    double kc = (double)g->k_per_split / (double)t->row_k, lanes = (double)t->lanes;
    double vectors = g->tile_n / lanes, acc = g->tile_m * vectors;
    double loads = 1.0 / (double)t->block_rows + 1.0 / (double)t->block_vectors;
    double stores = (double)pm_ceil_div(k_blocks, p->k_blocks_per_store);
    double loose_columns = (double)(g->n % t->lanes) / (double)pm_max(1, g->n_tiles);
    return acc * kc * (1 + 0.15 * loads) +
           kc * (vectors * (MEMORY_COST + 4 * p->is_b_along_k) + loose_columns) +
           g->tile_m * kc / lanes * (stages_a ? 3 : 0.5) * MEMORY_COST +
           acc * (4 * (double)k_blocks + stores * (g->d.column == 1 ? MEMORY_COST : 6 * lanes));
}

static void consider(tiling *best, tiling t, int64_t rows, int64_t columns, int64_t splits) {
    gemm_geometry *g = &t.problem.geometry;
    pm_gemm_divide(g, rows, columns, splits, t.lanes);
    double task = TASK_COST + (t.block_vectors ? lay_out_blocks(&t) : lay_out_vector(&t));
    int64_t tasks = pm_gemm_blocks(g);
    t.cost = task * (double)pm_ceil_div(tasks, t.cores) + (tasks > 1 ? WAKE_COST : 0);
    if (g->splits > 1)
        t.cost +=
            LAUNCH_COST + (double)g->split_stride * (double)(g->splits + 30) / (double)t.cores;
    t.local_bytes += CPU_GEMM_LINE_BYTES;
    if (t.cost < best->cost && t.local_bytes <= t.cache_bytes)
        *best = t;
}

/* The size of a tile, if an extent is cut into so many. */
static int64_t share(int64_t extent, int64_t parts, int64_t multiple) {
    return pm_round_up(pm_max(1, pm_ceil_div(extent, parts)), multiple);
}

/* From the fewest tiles that fit the cache, up to enough for every core. */
static tiling divide(const tiling *start, int64_t splits) {
    const gemm_geometry *g = &start->problem.geometry;
    tiling best = {.cost = INFINITY};
    int64_t least_across = pm_max(1, pm_ceil_div(g->n, widest_tile(start)));
    for (int64_t right = 0; right <= start->cores; right += 1 + right / 2) {
        int64_t columns = share(g->n, least_across + right, block_columns(start));
        int64_t least_down = pm_max(1, pm_ceil_div(g->m, tallest_tile(start, columns)));
        for (int64_t down = 0; down < start->cores; down += 1 + down / 2)
            consider(&best, *start, share(g->m, least_down + down, start->block_rows), columns,
                     splits);
    }
    return best;
}

static void define_block(pm_step *step, const tiling *t, bool stages_a) {
    pm_step_define(step, "BLOCK_SLOTS", t->block_rows);
    pm_step_define(step, "BLOCK_CHANNELS", t->block_vectors);
    pm_step_define(step, "STAGES_A", stages_a);
    pm_step_define(step, "PACKS_LOCALLY", t->packed_bytes == 0);
    pm_step_define(step, "USES_DOT", t->row_k == 2);
}

static int64_t count_packed_k_blocks(const tiling *t) {
    const gemm_geometry *g = &t->problem.geometry;
    return g->n_tiles * pm_ceil_div(g->k, t->parameters.kc);
}

static void add_pack_step(pm_schedule *schedule, tiling *t) {
    pm_step *step = &schedule->steps[schedule->step_count++];
    t->parameters.geometry = t->problem.geometry;
    pm_step_init(step, &pm_cpu_gemm_pack, &t->parameters, 1, count_packed_k_blocks(t));
    pm_step_define(step, "STORAGE", t->problem.type);
    pm_step_define(step, "LANES", t->lanes);
    define_block(step, t, false);
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    step->operands[0].slot = t->problem.is_swapped ? PM_SLOT_GEMM_A : PM_SLOT_GEMM_B;
    step->operands[1].slot = PM_SLOT_WORKSPACE;
}

static void add_candidate(tiling *t, pm_candidates *candidates) {
    const gemm_geometry *g = &t->problem.geometry;
    pm_schedule schedule = {.engine = PORTMEM_ENGINE_CPU, .cost = t->cost};
    char name[32] = "vector";
    if (t->block_vectors)
        snprintf(name, sizeof name, "block-%dx%d%s%s", (int)t->block_rows, (int)block_columns(t),
                 t->row_k == 2 ? "-bf16dot" : "", t->packed_bytes ? "-packed" : "");
    if (t->packed_bytes)
        add_pack_step(&schedule, t);
    pm_step *step = pm_gemm_start_schedule(
        &schedule, &t->problem, name, t->block_vectors ? &pm_cpu_gemm_blocks : &pm_cpu_gemm_vector,
        &t->parameters, 1);
    pm_step_define(step, "LANES", t->lanes);
    if (t->block_vectors)
        define_block(step, t, !pm_gemm_is_a_along_k(g));
    if (t->packed_bytes) {
        step->operands[1].slot = PM_SLOT_WORKSPACE;
        schedule.workspace_bytes = (uint64_t)t->packed_bytes;
    }
    step->shared_bytes = (uint32_t)t->local_bytes;
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
    step->blocks_per_report =
        pm_round_up((int64_t)ceil((double)step->blocks / fmax(1, t->cost / REPORT_COST)), t->cores);
    bool pads_columns = t->block_vectors || !t->parameters.is_b_along_k;
    schedule.issued_multiply_adds = (double)g->batch * (double)pm_round_up(g->m, t->block_rows) *
                                    (double)pm_round_up(g->n, pads_columns ? block_columns(t) : 1) *
                                    (double)g->k;
    pm_candidates_add(candidates, &schedule);
}

/* Packing once pays where many tiles share their columns. A tile still has to read the panels. Only
 * the largest microkernel is offered, since each is a kernel to compile. */
static void add_packed_candidate(tiling t, uint64_t workspace_bytes, pm_candidates *candidates) {
    const gemm_geometry *g = &t.problem.geometry;
    if (g->batch != 1 || pm_min(g->m, pm_min(g->n, g->k)) < MIN_PACKED_SIDE || g->d.column != 1 ||
        t.block_rows == 1 || t.block_rows == PM_CPU_MAX_BLOCK_SLOTS)
        return;
    t.packed_bytes =
        pm_saturating_add(pm_saturating_mul(count_packed_k_blocks(&t), t.parameters.outer_acc_at),
                          CPU_GEMM_LINE_BYTES);
    double vectors = (double)g->k * (double)g->n / (double)(t.lanes * t.cores * t.row_k);
    double packing = MEMORY_COST + 4 * t.parameters.is_b_along_k;
    t.cost += LAUNCH_COST +
              vectors * (packing + MEMORY_COST - (double)g->m_tiles * (packing - MEMORY_COST / 2));
    if ((uint64_t)t.packed_bytes <= workspace_bytes && t.packed_bytes < INT64_MAX)
        add_candidate(&t, candidates);
}

/* The best division that takes no workspace, and the best with splits, if the cores want work. */
static void add_candidates(const tiling *start, uint64_t workspace_bytes,
                           pm_candidates *candidates) {
    tiling whole = divide(start, 1), with_splits = {.cost = 2 * whole.cost};
    if (isinf(whole.cost))
        return;
    add_candidate(&whole, candidates);
    add_packed_candidate(whole, workspace_bytes, candidates);
    int64_t most = pm_min(pm_split_k_most(pm_gemm_output(&start->problem), workspace_bytes),
                          pm_min(start->cores, start->problem.geometry.k / MIN_SPLIT_K));
    for (int64_t splits = most; splits > 1; splits /= 2) {
        tiling t = divide(start, splits);
        with_splits = t.cost < with_splits.cost ? t : with_splits;
    }
    if (with_splits.problem.geometry.splits > 1)
        add_candidate(&with_splits, candidates);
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
        .cache_bytes = pm_cpu_local_bytes(device),
        .lanes = pm_cpu_type_lanes(device, problem->type),
        .block_rows = 1,
        .row_k = 1,
    };
    if (g->m <= MAX_VECTOR_ROWS)
        add_candidates(&start, request->workspace_limit_bytes, candidates);
    bool has_pairs = pm_cpu_has_dot(device, problem->type) && g->k % 2 == 0;
    for (block.channels = 1; block.channels <= 4; block.channels *= 2) {
        start.block_vectors = block.channels;
        start.block_rows = pm_cpu_fit_slots(&block);
        for (start.row_k = has_pairs ? 2 : 1; start.row_k > 0 && start.block_rows > block.channels;
             start.row_k--)
            add_candidates(&start, request->workspace_limit_bytes, candidates);
    }
}

void pm_cpu_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                      pm_candidates *candidates) {

    pm_gemm_problem transposed = pm_gemm_transposed(problem);
    plan_direction(problem, request, candidates);
    plan_direction(&transposed, request, candidates);
}
