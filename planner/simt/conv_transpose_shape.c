#include "planner/simt/conv_transpose_shape.h"

#include "base/arithmetic.h"

#define MIN_TILE_K 4
#define MAX_TILE_K 32
/* A longer step, unrolled, would outgrow the instruction cache. */
#define MAX_STEP_MULTIPLY_ADDS 1280
#define STAGED_CHANNELS 64
#define OFFSET_BYTES 8
#define LONG_RUN_REGISTERS 51 /* of a depthwise thread, besides its accumulators and inputs */

/* With this many accumulators or more, some kernels need so many more registers than the others. */
#define USUAL_ACC_REGISTERS 64
#define CROWDED_REGISTERS 24

/* The registers of one sum. */
static int32_t count_words(const pm_simt_lowered *lowered) {
    return pm_dtype_acc_bytes(lowered->form.type) / 4;
}

static bool fit(pm_simt_shape *shape, const portmem_device_info *device) {
    return pm_gpu_block_fit(&shape->block, device);
}

/* Follows conv_transpose_stage.h, and the table of places. */
static void set_tile_k(pm_simt_shape *shape, const pm_simt_lowered *lowered, int32_t tile_k) {
    int32_t width = lowered->packed_weights ? 4 : 1;
    int32_t fetchers = shape->block.threads / (shape->tile_n / width);
    int32_t lines = (int32_t)pm_min(fetchers, tile_k);
    shape->row_threads = !lowered->contiguous_rows && lowered->shifts == 1 && tile_k >= 8 ? 2 : 1;
    int32_t pitch = shape->tile_m + (shape->row_threads > 1 ? 4 : 0);
    int32_t stage = lowered->shifts * pitch + lowered->taps * shape->tile_n;
    shape->tile_k = tile_k;
    shape->input_fetches = tile_k * lowered->shifts * shape->tile_m / shape->block.threads;
    shape->weight_fetches =
        tile_k / lines * (int32_t)pm_ceil_div(lowered->taps, fetchers / lines) * width;
    int32_t reals = 2 * tile_k * stage + shape->tile_n;
    shape->block.shared_bytes =
        (uint32_t)(4 * count_words(lowered) * reals +
                   OFFSET_BYTES * (shape->tile_m + shape->tile_n) + 4 * shape->tile_m);
}

bool pm_simt_tiled_shape(const pm_simt_lowered *lowered, const pm_simt_tile *tile,
                         const portmem_device_info *device, pm_simt_shape *shape) {
    int32_t acc = tile->thread_m * tile->thread_n;
    int32_t registers = count_words(lowered) == 2 ? tile->f64_registers : tile->f32_registers;
    *shape = (pm_simt_shape){
        .block.threads = tile->m * tile->n / acc,
        .thread_m = tile->thread_m,
        .thread_n = tile->thread_n / lowered->fold,
        .tile_m = tile->m,
        .tile_n = tile->n / lowered->fold,
        .team = 1,
        .block.registers = registers + (lowered->has_long_k ? acc : 0),
    };
    /* From capability 10 on, the assembler needs more for channels-last shifts of 16 bits. */
    if (device->capability_major >= 10 && pm_dtype_is_half(lowered->form.type) &&
        !lowered->contiguous_rows && lowered->shifts > 1 && acc == USUAL_ACC_REGISTERS)
        shape->block.registers += CROWDED_REGISTERS;
    if (registers == 0 || shape->block.registers > PM_GPU_MAX_REGISTERS)
        return false;
    /* The longest step that wastes few channels, and costs the multiprocessor no block. */
    set_tile_k(shape, lowered, MIN_TILE_K);
    if (!fit(shape, device))
        return false;
    int32_t most_blocks = shape->block.blocks_per_sm;
    int64_t channels = pm_round_up(lowered->parameters.in_channels, MIN_TILE_K);
    for (int32_t tile_k = MAX_TILE_K; tile_k > MIN_TILE_K; tile_k /= 2) {
        set_tile_k(shape, lowered, tile_k);
        if (shape->input_fetches + shape->weight_fetches + lowered->shifts * shape->row_threads <=
                PM_SIMT_FETCH_REGISTERS &&
            tile_k * lowered->taps * shape->thread_m * shape->thread_n <= MAX_STEP_MULTIPLY_ADDS &&
            pm_round_up(channels, tile_k) <= channels + channels / 16 && fit(shape, device) &&
            shape->block.blocks_per_sm >= most_blocks)
            return true;
    }
    set_tile_k(shape, lowered, MIN_TILE_K);
    return fit(shape, device);
}

/* Follows conv_transpose_rows.h. */
static int32_t run_table_bytes(const pm_simt_lowered *lowered, int32_t threads) {
    int32_t reals = lowered->form.run * lowered->fold * threads + PM_GPU_WARP;
    return threads * OFFSET_BYTES + 4 * count_words(lowered) * reals;
}

static int64_t count_direct_registers(const pm_simt_lowered *lowered, const pm_simt_shape *shape,
                                      bool is_cuda) {
    int32_t words = count_words(lowered);
    int32_t acc = lowered->outer_phases * lowered->fold * shape->thread_m * shape->thread_n *
                  (lowered->has_long_k ? 2 : 1);
    if (is_cuda && shape->thread_m > PM_SIMT_RUN && words == 1 && !shape->stores_by_lanes)
        return LONG_RUN_REGISTERS + acc + shape->input_fetches;
    bool is_crowded = lowered->outer_phases > 1 && words * acc > USUAL_ACC_REGISTERS;
    return PM_SIMT_RUN_REGISTERS + is_crowded * CROWDED_REGISTERS +
           words * (acc + shape->input_fetches + pm_min(shape->weight_fetches, 16));
}

bool pm_simt_direct_shape(const pm_simt_lowered *lowered, int32_t threads, int32_t team,
                          const portmem_device_info *device, pm_simt_shape *shape) {
    const simt_conv_transpose_parameters *p = &lowered->parameters;
    bool is_cuda = device->backend == PORTMEM_BACKEND_CUDA;
    bool is_staged = p->in_channels >= MIN_TILE_K;
    int32_t words = count_words(lowered);
    int32_t columns = p->columns > 4 ? PM_SIMT_MAX_RUN_COLUMNS / words : p->columns;
    int32_t tile_k = is_staged ? MIN_TILE_K : 1;
    *shape = (pm_simt_shape){
        .block.threads = threads,
        .thread_m = lowered->form.run,
        .thread_n = columns,
        .tile_m = threads / team,
        .tile_n = columns,
        .tile_k = team * tile_k,
        .team = team,
        .staged_channels = is_staged ? STAGED_CHANNELS / words : 0,
        .input_fetches = tile_k * (lowered->form.run + lowered->shifts - 1),
        .weight_fetches = tile_k * lowered->taps * columns,
    };
    shape->block.shared_bytes = (uint32_t)(4 * words * shape->staged_channels *
                                           lowered->outer_phases * lowered->taps * columns);
    /* Not on OpenCL, where a barrier in a branch may make the compiler copy all code after it. */
    shape->stores_by_lanes = is_cuda && lowered->contiguous_rows && lowered->quad_columns == 1;
    if (shape->stores_by_lanes)
        shape->block.shared_bytes =
            (uint32_t)pm_max(shape->block.shared_bytes, run_table_bytes(lowered, threads));
    shape->block.registers =
        (int32_t)pm_min(PM_GPU_MAX_REGISTERS, count_direct_registers(lowered, shape, is_cuda));
    return fit(shape, device);
}

static void define_kernel_constants(const pm_simt_shape *shape, const pm_simt_lowered *lowered,
                                    pm_step *step) {
    if (lowered->form.is_direct) {
        pm_step_define(step, "STAGED_CHANNELS", shape->staged_channels);
        pm_step_define(step, "ALIGNED_INPUT", lowered->aligned_input);
        pm_step_define(step, "OUTER_PHASES", lowered->outer_phases);
        pm_step_define(step, "TEAM", shape->team);
        pm_step_define(step, "STORES_BY_LANES", shape->stores_by_lanes);
        return;
    }
    pm_step_define(step, "TILE_M", shape->tile_m);
    pm_step_define(step, "TILE_N", shape->tile_n);
    pm_step_define(step, "ROW_THREADS", shape->row_threads);
    pm_step_define(step, "PACKED_WEIGHTS", lowered->packed_weights);
    pm_step_define(step, "CHANNEL_TAIL", lowered->parameters.in_channels % shape->tile_k != 0);
}

double pm_simt_shape_apply(const pm_simt_shape *shape, const pm_simt_lowered *lowered,
                           const portmem_device_info *device, pm_step *step) {
    int64_t step_k = shape->tile_k * pm_ceil_div(lowered->taps, lowered->fold);
    pm_step_define(step, "THREAD_M", shape->thread_m);
    pm_step_define(step, "THREAD_N", shape->thread_n);
    pm_step_define(step, "TILE_K", shape->tile_k / shape->team);
    pm_step_define(step, "FOLD", lowered->fold);
    pm_step_define(step, "TAPS", lowered->taps);
    pm_step_define(step, "LEAD", lowered->lead);
    pm_step_define(step, "CONTIGUOUS_ROWS", lowered->contiguous_rows);
    pm_step_define(step, "QUAD_ROWS", lowered->quad_rows);
    pm_step_define(step, "QUAD_COLUMNS", lowered->quad_columns);
    pm_step_define(step, "STEPS_PER_ACC", lowered->has_long_k ? PM_SIMT_K_PER_ACC / step_k : 0);
    define_kernel_constants(shape, lowered, step);
    pm_step_define(step, "WIDE_INDICES",
                   step->blocks > INT32_MAX || pm_simt_needs_wide_indices(lowered));

    return pm_gpu_block_apply(&shape->block, device, step);
}
