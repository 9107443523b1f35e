#include "planner/gemm.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "kernels/gemm_catalogue.h"
#include "planner/cpu/gemm.h"
#include "planner/simt/gemm.h"
#include "planner/tensor/engine.h"

#include <stdio.h>
#include <string.h>

/* Slices are added one after another, so there are not so many that this sum grows long. */
#define MAX_SLICES 256

/* PoCL compiles a kernel again for more threads than 65,535, which would be inside a run. */
#define MAX_CPU_FINISH_BLOCKS (65000 / GEMM_FINISH_THREADS)
#define MAX_FINISH_BLOCKS 65535

static gemm_strides turned(gemm_strides strides) {
    return (gemm_strides){strides.column, strides.row, strides.batch};
}

pm_gemm_problem pm_gemm_transposed(const pm_gemm_problem *problem) {
    const gemm_geometry *g = &problem->geometry;
    pm_gemm_problem other = *problem;
    other.is_swapped = !problem->is_swapped;
    other.geometry.m = g->n;
    other.geometry.n = g->m;
    other.geometry.a = turned(g->b);
    other.geometry.b = turned(g->a);
    other.geometry.c = turned(g->c);
    other.geometry.bias = turned(g->bias);
    other.geometry.d = turned(g->d);
    return other;
}

bool pm_gemm_is_a_along_k(const gemm_geometry *g) {
    return g->a.column == 1 && (g->a.row != 1 || g->k >= g->m);
}

bool pm_gemm_is_b_along_k(const gemm_geometry *g) {
    return g->b.row == 1 && (g->b.column != 1 || g->k > g->n);
}

static int64_t count_outputs(const gemm_geometry *g) {
    return g->batch * g->m * g->n;
}

static int64_t slice_stride(const gemm_geometry *g) {
    return pm_round_up(count_outputs(g), PORTMEM_WORKSPACE_ALIGNMENT_BYTES / sizeof(float));
}

void pm_gemm_divide(gemm_geometry *g, int64_t tile_rows, int64_t tile_columns, int64_t slices,
                    int64_t depth) {
    g->tile_rows = (i32)tile_rows;
    g->tile_columns = (i32)tile_columns;
    g->row_tiles = pm_ceil_div(g->m, tile_rows);
    g->column_tiles = pm_ceil_div(g->n, tile_columns);
    g->slice_depth = pm_round_up(pm_max(1, pm_ceil_div(g->k, slices)), depth);
    g->slices = pm_max(1, pm_ceil_div(g->k, g->slice_depth));
    g->slice_stride = slice_stride(g);
}

int64_t pm_gemm_blocks(const gemm_geometry *g) {
    return pm_saturating_mul(g->batch * g->row_tiles * g->column_tiles, g->slices);
}

uint64_t pm_gemm_slices_bytes(const pm_gemm_problem *problem) {
    const gemm_geometry *g = &problem->geometry;
    int64_t slice_bytes = g->slice_stride * pm_dtype_sum_bytes(problem->type);
    return g->slices > 1 ? (uint64_t)(g->slices * slice_bytes) : 0;
}

int64_t pm_gemm_most_slices(const pm_gemm_problem *problem, uint64_t workspace_bytes) {
    uint64_t slice_bytes =
        (uint64_t)(slice_stride(&problem->geometry) * pm_dtype_sum_bytes(problem->type));
    if (slice_bytes == 0 || slice_bytes > INT32_MAX)
        return 1;
    return pm_max(1, pm_min(MAX_SLICES, (int64_t)(workspace_bytes / slice_bytes)));
}

void pm_gemm_add_finish_step(pm_schedule *schedule, const pm_gemm_problem *problem,
                             uint32_t sums_slot, gemm_strides sums) {
    gemm_finish_parameters parameters = {problem->geometry, sums};
    pm_step *step = &schedule->steps[schedule->step_count++];
    pm_step_init(step, &pm_gemm_finish_program, &parameters, GEMM_FINISH_THREADS,
                 pm_ceil_div(count_outputs(&problem->geometry), GEMM_FINISH_THREADS));
    pm_step_define(step, "STORAGE", problem->type);
    if (sums_slot == PM_SLOT_GEMM_D)
        pm_step_define(step, "READS_D", 1);
    step->blocks_per_launch =
        schedule->engine == PORTMEM_ENGINE_CPU ? MAX_CPU_FINISH_BLOCKS : MAX_FINISH_BLOCKS;
    step->operands[0].slot = sums_slot;
    step->operands[1].slot = PM_SLOT_GEMM_C;
    step->operands[2].slot = PM_SLOT_GEMM_BIAS;
    step->operands[3].slot = PM_SLOT_GEMM_D;
}

pm_step *pm_gemm_start_schedule(pm_schedule *schedule, const pm_gemm_problem *problem,
                                const char *name, const pm_program *program, void *parameters,
                                uint32_t threads) {
    gemm_geometry g = problem->geometry;
    bool is_sliced = g.slices > 1;
    if (is_sliced) {
        g.c = g.d = (gemm_strides){g.n, 1, g.m * g.n};
        g.relu = 0;
    }
    memcpy(parameters, &g, sizeof g);
    schedule->main_step = schedule->step_count++;
    pm_step *step = &schedule->steps[schedule->main_step];
    pm_step_init(step, program, parameters, threads, pm_gemm_blocks(&g));
    pm_step_define(step, "STORAGE", problem->type);
    if (is_sliced && pm_dtype_is_half(problem->type))
        pm_step_define(step, "STORES_SUMS", 1);
    step->operands[0].slot = problem->is_swapped ? PM_SLOT_GEMM_B : PM_SLOT_GEMM_A;
    step->operands[1].slot = problem->is_swapped ? PM_SLOT_GEMM_A : PM_SLOT_GEMM_B;
    step->operands[2].slot = is_sliced ? PM_SLOT_GEMM_ABSENT : PM_SLOT_GEMM_C;
    step->operands[3].slot = is_sliced ? PM_SLOT_GEMM_ABSENT : PM_SLOT_GEMM_BIAS;
    step->operands[4].slot = is_sliced ? PM_SLOT_WORKSPACE : PM_SLOT_GEMM_D;
    if (is_sliced)
        pm_gemm_add_finish_step(schedule, problem, PM_SLOT_WORKSPACE, g.d);

    schedule->workspace_bytes = pm_gemm_slices_bytes(problem);
    schedule->multiply_adds = (double)count_outputs(&g) * (double)g.k;
    schedule->occupancy = -1;
    snprintf(schedule->tile, sizeof schedule->tile, "%s%s%s", name,
             problem->is_swapped ? "-swapped" : "", is_sliced ? "-split" : "");
    return step;
}

portmem_status pm_plan_gemm(const pm_gemm_problem *problem, const pm_request *request,
                            pm_candidates *candidates) {
    const portmem_device_info *device = request->device;
    portmem_engine engine = pm_tensor_or_usual_for_gemm(problem, request);
    candidates->count = 0;
    if (engine == PORTMEM_ENGINE_CPU)
        PM_TRY(pm_cpu_plan_gemm(problem, request, candidates));
    else if (engine == PORTMEM_ENGINE_SIMT)
        pm_simt_plan_gemm(problem, request, candidates);
    else if (engine == PORTMEM_ENGINE_TENSOR)
        PM_TRY(pm_tensor_plan_gemm(problem, request, candidates));
    else
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "the %s engine has no matrix product",
                       portmem_engine_name(engine));
    if (candidates->count == 0)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "no tile of the %s engine fits %s",
                       portmem_engine_name(engine), device->name);
    return PORTMEM_OK;
}
