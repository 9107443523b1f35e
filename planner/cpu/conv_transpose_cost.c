/* The cost model of the cpu engine's convolution. It only has to rank tilings.
 *
 * Scalar costs are in cycles. Vector costs are in multiply-adds, of which a core is taken to issue
 * two in a cycle, or one of 16 lanes. */
#include "base/arithmetic.h"
#include "planner/cpu/conv_transpose_tiling.h"

#include <math.h>

#define FMA_LATENCY 8.0    /* fewer independent accumulators than this leave the units idle */
#define LOAD_COST 0.25     /* of a load that hides behind the arithmetic */
#define L2_VECTOR_COST 3.0 /* of a vector that comes from the second cache */
#define FAR_FLOAT_COST 0.7 /* of a float from the last cache or from memory */
#define FIRST_CACHE_BYTES 24576.0
#define TAP_COST 20.0 /* entering and leaving the inner loop */
#define ACC_COST 4.0  /* moving one of a block's accumulators through local memory */
#define SCALAR_MOVE_COST 1.2
#define SCALAR_STORE_COST 2.5 /* of an output, whose line other channels compete for */
#define ROW_COST 14.0         /* starting a copy */
#define FAR_ROW_COST 60.0     /* one that the prefetcher has not seen coming */
#define SLOT_COST 30.0        /* laying a slot */
#define COLUMN_COST 250.0
#define TASK_COST 1500.0

static double vector_cycles(const pm_cpu_block *block) {
    return pm_cpu_width(block) == 16 ? 1 : 0.5;
}

/* One input channel of one tap, for one block. */
static double step_cost(const pm_cpu_tiling *tiling, double staged_bytes) {
    const pm_cpu_block *block = &tiling->block;
    double halo = block->is_folded ? (double)tiling->halo[AXIS_W] : 0;
    double weights = block->channels * block->fold_taps;
    double products = weights * block->slots;
    double shifts = fmin(halo + 1, block->fold_taps);
    bool is_aligned = block->along_channels || tiling->halo[AXIS_W] == 0;
    double loads = weights + block->slots * shifts * (is_aligned ? 1 : 2);
    double panel_bytes = (double)tiling->column_taps * tiling->parameters.k_block_channels *
                         weights * pm_cpu_width(block) * sizeof(float);
    double streamed = block->along_channels ? (panel_bytes > FIRST_CACHE_BYTES ? weights + 1 : 1)
                      : staged_bytes > FIRST_CACHE_BYTES ? block->slots + !is_aligned
                                                         : 0;
    double arithmetic = products * fmax(1, FMA_LATENCY / pm_cpu_block_vectors(block));
    return vector_cycles(block) * (fmax(arithmetic, fmax(loads, streamed * L2_VECTOR_COST)) +
                                   LOAD_COST * (loads + 2 * streamed));
}

static double store_cost(const pm_cpu_tiling *tiling) {
    const pm_cpu_block *block = &tiling->block;
    const conv_geometry *g = &tiling->parameters.geometry;
    const conv_axis *width = &g->axes[AXIS_W];
    double vectors = pm_cpu_block_vectors(block);
    bool has_vectors = block->spans_phases
                           ? width->output_stride == 1
                           : g->output_channel_stride == 1 && g->out_channels >= block->lanes;
    bool is_contiguous = block->along_channels
                             ? has_vectors
                             : width->output_stride == 1 && width->stride == block->fold_phases;
    bool is_turned = !block->along_channels && g->output_channel_stride == 1 &&
                     width->stride == block->fold_phases && CPU_TURNS_CHANNELS(block->channels) &&
                     width->input >= 2 * block->lanes;
    double stores = (double)block->lanes / (is_turned ? fmin(block->channels, 2) : 1);
    double moves =
        vectors * (is_contiguous ? ACC_COST * vector_cycles(block) : stores * SCALAR_STORE_COST);
    int64_t tile_width = tiling->parameters.axes[AXIS_W].tile;
    if (block->along_channels || (is_contiguous && tile_width % block->lanes == 0))
        return moves;
    double rows = (double)block->lanes / (double)(tile_width + tiling->halo[AXIS_W]);
    return moves + block->slots * (rows + fmin(rows, 1)) * (block->channels + 2) * ROW_COST;
}

/* One channel of a whole tile. */
static double stage_cost(const pm_cpu_tiling *tiling, const double size[AXES], double samples) {
    const conv_geometry *g = &tiling->parameters.geometry;
    double read[AXES];
    for (int a = 0; a < AXES; a++)
        read[a] = fmin(size[a] + (double)tiling->halo[a], g->axes[a].input);
    double planes = samples * read[AXIS_D], rows = planes * read[AXIS_H];
    double floats = rows * read[AXIS_W];
    double cost = floats * FAR_FLOAT_COST;
    bool along_channels = tiling->block.along_channels;
    if ((along_channels ? g->input_channel_stride : g->axes[AXIS_W].input_stride) != 1)
        cost += floats * SCALAR_MOVE_COST / 2;
    if (along_channels || g->axes[AXIS_W].input_stride != 1)
        return cost + rows * ROW_COST / 4;
    bool has_whole_rows = tiling->parameters.axes[AXIS_W].tiles == 1;
    if (has_whole_rows && tiling->halo[AXIS_W] == 0)
        rows = planes;
    return cost + rows * ROW_COST + (has_whole_rows ? planes : rows) * FAR_ROW_COST;
}

/* The blocks of one column, over all tiles. The last tile along an axis may be smaller. */
static double count_blocks(const pm_cpu_tiling *tiling) {
    const cpu_conv_transpose_parameters *p = &tiling->parameters;
    double blocks = 0;
    for (unsigned edges = 0; edges < 2U << AXES; edges++) {
        int64_t size[AXES + 1] = {0};
        double tiles = p->geometry.groups;
        for (int a = 0; a <= AXES && tiles > 0; a++) {
            int64_t total = a < AXES ? p->axes[a].positions : p->geometry.batch;
            int64_t tile = a < AXES ? p->axes[a].tile : p->tile_samples;
            int64_t whole_tiles = total / tile;
            size[a] = edges >> a & 1 ? total % tile : tile;
            tiles *= edges >> a & 1 ? size[a] > 0 : (double)whole_tiles;
        }
        if (tiles > 0)
            blocks += tiles * (double)pm_ceil_div(pm_cpu_count_slots(tiling, size[AXES], size),
                                                  tiling->block.slots);
    }
    return blocks;
}

/* The taps that a block computes over all phases. It skips those that meet only padding, but only
 * along an axis on which it is thin. */
static double count_taps(const pm_cpu_tiling *tiling, const double live_taps[AXES]) {
    const cpu_conv_transpose_parameters *p = &tiling->parameters;
    double spanned = tiling->block.slots * pm_cpu_slot_positions(&tiling->block), taps = 1;
    for (int a = AXIS_W; a >= AXIS_D; a--) {
        double skipped = fmax(0, p->axes[a].taps - live_taps[a]);
        if (a == AXIS_W && tiling->block.is_folded)
            skipped = 0;
        taps *=
            p->axes[a].taps - (p->axes[a].tile == 1 ? skipped : skipped / (1 + spanned * spanned));
        spanned /= p->axes[a].tile;
    }
    return taps;
}

void pm_cpu_weigh_tiling(pm_cpu_tiling *tiling, const double live_taps[AXES], uint32_t cores) {
    const pm_cpu_block *block = &tiling->block;
    const cpu_conv_transpose_parameters *p = &tiling->parameters;
    double in_channels = p->geometry.in_channels, k_blocks = (double)p->k_blocks;
    double columns = (double)p->columns, tasks = (double)tiling->tasks;
    double ranges = (double)p->column_ranges, tiles = tasks / ranges;
    double channel_k_blocks = (double)pm_ceil_div(p->geometry.in_channels, p->k_block_channels);
    /* A panel of phases takes a tap of each at once. */
    double tap_share = block->spans_phases
                           ? (double)p->axes[AXIS_W].phases / p->span_ends[CPU_PHASE_SPANS - 1]
                           : 1;
    double size[AXES], all_taps = tap_share;
    for (int a = 0; a < AXES; a++) {
        size[a] = (double)p->axes[a].positions / p->axes[a].tiles;
        all_taps *= p->axes[a].taps;
    }
    double blocks = count_blocks(tiling);
    double block_taps = blocks * p->panels * count_taps(tiling, live_taps) * tap_share;
    double row_floats = block->fold_taps * pm_cpu_panel_channels(block);
    double weights = all_taps * in_channels * p->panels * row_floats;
    double weight_cost = FAR_FLOAT_COST;
    if (tiling->packs_locally)
        weight_cost += SCALAR_MOVE_COST + ROW_COST * columns / p->panels / all_taps / row_floats;

    double work =
        block_taps * (in_channels * step_cost(tiling, p->slots_at) + channel_k_blocks * TAP_COST) +
        blocks * columns *
            (k_blocks * pm_cpu_block_vectors(block) * ACC_COST * vector_cycles(block) +
             store_cost(tiling)) +
        tasks * in_channels * k_blocks / channel_k_blocks *
            stage_cost(tiling, size, p->tile_samples) +
        tiles * (weights * weight_cost + columns * k_blocks * COLUMN_COST) +
        blocks * ranges * block->slots * SLOT_COST + tasks * TASK_COST;
    /* The cores finish together only if the tasks divide among them, or are many. */
    double rounds = ceil(tasks / cores) + (cores > 1 ? 0.02 : 0);
    tiling->cost = tasks > 0 ? work / tasks * rounds : 0;
    tiling->issued_multiply_adds =
        block_taps * in_channels * row_floats * block->slots * pm_cpu_slot_positions(block);
}
