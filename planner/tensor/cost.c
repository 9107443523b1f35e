#include "planner/tensor/cost.h"

#include "base/arithmetic.h"
#include "planner/simt/cost.h"

#include <math.h>

/* Of one multiprocessor. */
#define ISSUES_PER_CYCLE 4.0
#define SHARED_BYTES_PER_CYCLE 128.0
#define CACHE_BYTES_PER_CYCLE 40.0
#define CACHE_LINE_BYTES 128.0

#define LOAD_LATENCY 700.0
#define BARRIER_CYCLES 100.0

/* Of one thread. */
#define SETUP_INSTRUCTIONS 500.0
#define STEP_INSTRUCTIONS 40.0
#define INSTRUCTIONS_PER_SUM 5.0
#define INSTRUCTIONS_PER_GATHERED 5.0
#define INSTRUCTIONS_PER_COPY 8.0

/* With f32 sums, the cards whose minor capability is 0, up to 10.0, are four times as fast. */
static double multiply_adds_per_cycle(const pm_tensor_product *product) {
    const portmem_device_info *device = product->device;
    bool is_for_servers = device->capability_major < 12 && device->capability_minor < 6;
    return (is_for_servers ? 2048.0 : 512.0) / pm_dtype_bytes(product->type);
}

/* Limits that overlap: the largest counts most, but the others are never free. */
static double overlap(double a, double b, double c) {
    return cbrt(a * a * a + b * b * b + c * c * c);
}

/* A block's part in one step. */
typedef struct step_work {
    double instructions;  /* of warps */
    double memory_cycles; /* of the unit that serves shared memory and the first-level cache */
    double cache_bytes;
} step_work;

static void add_staging(step_work *work, const pm_tensor_operand *operand, double elements,
                        double element_bytes) {
    double bytes = elements * element_bytes, requests = elements / PM_TENSOR_WARP;
    work->memory_cycles += bytes / SHARED_BYTES_PER_CYCLE;
    work->cache_bytes += bytes;
    if (operand->is_copied) {
        work->instructions += INSTRUCTIONS_PER_COPY * bytes / TENSOR_CHUNK_BYTES / PM_TENSOR_WARP;
        return;
    }
    double span = PM_TENSOR_WARP * (double)operand->line_stride * element_bytes;
    work->instructions += INSTRUCTIONS_PER_GATHERED * requests;
    work->memory_cycles += requests * fmin(PM_TENSOR_WARP, 1 + span / CACHE_LINE_BYTES);
}

static double step_cycles(const pm_tensor_product *product, const pm_tensor_shape *shape) {
    const pm_tensor_window *window = &product->window;
    const pm_tensor_tile *tile = shape->tile;
    double warps = (double)shape->threads / PM_TENSOR_WARP, depth = shape->depth;
    double element_bytes = pm_dtype_bytes(product->type);
    double fragment_lines =
        (double)pm_min(window->taps, window->shifts * window->planes) * tile->warp_rows +
        (double)window->taps * tile->warp_width / window->fold;
    step_work work = {warps * STEP_INSTRUCTIONS,
                      warps * fragment_lines * depth * element_bytes / SHARED_BYTES_PER_CYCLE, 0};
    add_staging(&work, &product->a, window->planes * tile->rows * depth, element_bytes);
    add_staging(&work, &product->b, window->taps * shape->columns * depth, element_bytes);
    double multiply_adds = depth * window->taps * tile->rows * shape->columns;
    return overlap(multiply_adds / multiply_adds_per_cycle(product),
                   fmax(work.memory_cycles, work.instructions / ISSUES_PER_CYCLE),
                   work.cache_bytes / CACHE_BYTES_PER_CYCLE);
}

static double tile_bytes(const pm_tensor_shape *shape) {
    return (double)sizeof(float) * shape->tile->rows * shape->tile->width;
}

/* Of a thread, outside the main loop. */
static double fixed_instructions(const pm_tensor_shape *shape) {
    return SETUP_INSTRUCTIONS +
           INSTRUCTIONS_PER_SUM * shape->tile->rows * shape->tile->width / shape->threads;
}

static int64_t count_most_per_sm(const pm_tensor_product *product, int64_t blocks) {
    return pm_ceil_div(blocks, pm_max(1, product->device->multiprocessors));
}

uint64_t pm_tensor_slices_bytes(const pm_tensor_tiling *tiling) {
    if (tiling->slices == 1)
        return 0;
    return (uint64_t)(tiling->slices * tiling->tiles) * (uint64_t)tile_bytes(&tiling->shape);
}

/* The busiest multiprocessor is bound by its units, or by its blocks' own latency, or all are by
 * memory. Its last block is one of the longest. */
double pm_tensor_multiply_cost(const pm_tensor_product *product, const pm_tensor_tiling *tiling) {
    const pm_tensor_shape *shape = &tiling->shape;
    int64_t blocks = count_most_per_sm(product, tiling->tiles * tiling->slices);
    double waves = (double)pm_ceil_div(blocks, shape->blocks_per_sm);
    double round_steps = (double)pm_ceil_div(tiling->slice_terms, shape->depth);
    double steps = round_steps * product->mean_rounds;
    double excess_steps = round_steps * (double)product->most_rounds - steps;
    double step = step_cycles(product, shape), fixed = fixed_instructions(shape);
    int32_t steps_ahead = product->a.is_copied && product->b.is_copied ? shape->stages - 1 : 1;
    double lone_step = overlap(step, LOAD_LATENCY / steps_ahead, 0) + BARRIER_CYCLES;

    double busy = ((double)blocks * steps + excess_steps) * step +
                  (double)blocks * fixed * shape->threads / PM_TENSOR_WARP / ISSUES_PER_CYCLE;
    double waiting =
        (waves * steps + excess_steps) * lone_step + waves * (2 * fixed + LOAD_LATENCY);
    double launch = pm_simt_transfer_cost(0, product->device);
    double bytes = product->tensor_bytes + (double)pm_tensor_slices_bytes(tiling);
    return launch + overlap(busy, waiting, pm_simt_transfer_cost(bytes, product->device) - launch);
}

double pm_tensor_finish_cost(const pm_tensor_product *product, const pm_tensor_tiling *tiling) {
    if (tiling->slices == 1)
        return 0;
    const pm_tensor_shape *shape = &tiling->shape;
    double slices = (double)tiling->slices, cost = pm_simt_transfer_cost(0, product->device);
    if (tiling->slices > PM_TENSOR_FEW_SLICES) {
        cost += pm_simt_transfer_cost((double)pm_tensor_slices_bytes(tiling), product->device) +
                slices * LOAD_LATENCY / 16;
        slices = 1;
    }
    double bytes = (double)count_most_per_sm(product, tiling->tiles) * tile_bytes(shape);
    return cost + 2 * fixed_instructions(shape) +
           slices * fmax(LOAD_LATENCY / 2, bytes / CACHE_BYTES_PER_CYCLE);
}
