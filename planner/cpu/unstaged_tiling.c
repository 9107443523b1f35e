#include "planner/cpu/unstaged_tiling.h"

#include "kernels/cpu/conv_transpose_parameters.h"
#include "planner/cpu/limits.h"

#include <math.h>

#define MAX_ACC_K 1024    /* the K that a lane sums in its register */
#define MAX_K_BLOCKS 1024 /* the sums of that kind that one accumulator adds up */
#define MAX_TILE_POSITIONS 1024
#define MAX_TILE_WIDTH 128

/* Costs are in the cycles of a core with two multipliers. */
#define TASK_COST 1500.0
#define BOX_COST 200.0      /* of finding a box, beside its lists */
#define ENTRY_COST 2.0      /* of listing a slot or a step */
#define SWEEP_COST 200.0    /* of starting one, whose first inputs were not prefetched */
#define BLOCK_COST 12.0     /* of starting and ending the microkernel's loop */
#define ACC_COST 1.5        /* of moving an accumulator */
#define SCALAR_COST 4.0     /* of an output that is stored alone */
#define NEAR_LINE_COST 0.05 /* of a line of weights from the second cache */
/* Of a line from further away; the rest passes beside the arithmetic. Less of a weight's does,
 * since a sweep's first block needs them all. */
#define FAR_INPUT_COST 4.0
#define FAR_WEIGHT_COST 8.0
#define FIRST_CACHE_BYTES 20e3
#define WIDENING_SHARE 1.7 /* of a microkernel that widens its pairs, over one in f32 */

typedef struct search {
    pm_unstaged_tiling trial, *best;
    int64_t positions[AXES], phase_taps[AXES]; /* the most of any phase */
    int64_t local_limit, cores;
} search;

/* The size of equal parts, each at most `most`. */
static int64_t even_part(int64_t total, int64_t most) {
    return pm_ceil_div(total, pm_ceil_div(total, pm_max(1, most)));
}

static int64_t vector_bytes(const pm_cpu_block *block) {
    return block->lanes * pm_cpu_real_bytes(block);
}

static int64_t k_block_steps(const pm_unstaged_tiling *t) {
    int64_t steps = t->parameters.k_block_channels / t->step_channels;
    for (int a = 0; a < AXES; a++)
        steps = pm_saturating_mul(steps, t->parameters.axes[a].k_block_taps);
    return steps;
}

static int64_t count_k_blocks(const search *s) {
    const cpu_unstaged_parameters *p = &s->trial.parameters;
    int64_t count = pm_ceil_div(p->in_channels, p->k_block_channels);
    for (int a = 0; a < AXES; a++)
        count = pm_saturating_mul(count, pm_ceil_div(s->phase_taps[a], p->axes[a].k_block_taps));
    return count;
}

/* The boxes along an axis that have a tap, over all tiles, phases and K blocks. A position near
 * the padding makes a box of its own, unless K blocks have one tap. */
static double count_boxes(const search *s, int a) {
    const unstaged_axis *axis = &s->trial.parameters.axes[a];
    double phases = (double)pm_min(axis->spacing, axis->output);
    double boxes = axis->tiles * phases * (double)pm_ceil_div(s->phase_taps[a], axis->k_block_taps);
    double padded = (double)axis->output * axis->taps / axis->spacing - s->trial.pairs[a];
    if (axis->k_block_taps == 1 || padded <= 0)
        return boxes;
    /* With n such positions at each end, n (n + 1) pairs meet the padding. */
    return boxes + fmin(ceil(2 * sqrt(padded + 0.25) - 1.01), (double)axis->output - axis->tiles);
}

/* Of the lines that come from beyond the core's own caches, for all tasks. */
static double fetch_cost(const search *s, double tiles, double ranges) {
    const pm_unstaged_tiling *t = &s->trial;
    const cpu_unstaged_parameters *p = &t->parameters;
    double element_bytes = pm_dtype_bytes(t->block.type), cache = (double)s->local_limit;
    double inputs = p->tile_samples * element_bytes * p->in_channels;
    double weights =
        element_bytes * p->in_channels * p->task_panels * pm_cpu_panel_channels(&t->block);
    for (int a = 0; a < AXES; a++) {
        const unstaged_axis *axis = &p->axes[a];
        double reach = (double)(axis->taps - 1) * axis->dilation / axis->spacing;
        inputs *= fmin((double)(axis->tile - 1) * axis->step + reach + 1, axis->input);
        weights *= axis->taps;
    }
    double weight_tiles = ranges == 1 && weights < cache / 2 ? 1 : tiles;
    return (tiles * inputs * FAR_INPUT_COST + weight_tiles * weights * FAR_WEIGHT_COST) * ranges /
           CPU_CACHE_LINE_BYTES;
}

double pm_unstaged_arithmetic_share(const pm_unstaged_tiling *tiling) {
    return tiling->uses_dot ? 0.5 : tiling->block.type == PORTMEM_DTYPE_BF16 ? WIDENING_SHARE : 1;
}

static void weigh(search *s) {
    pm_unstaged_tiling *t = &s->trial;
    const cpu_unstaged_parameters *p = &t->parameters;
    const pm_cpu_block *block = &t->block;
    double channel_blocks = (double)pm_ceil_div(p->in_channels, p->k_block_channels);
    double ranges = (double)pm_ceil_div(p->panels, p->task_panels);
    double tiles = (double)p->sample_tiles, boxes = tiles * channel_blocks;
    double outputs = (double)p->batch, pairs = outputs, visits = outputs * channel_blocks;
    for (int a = 0; a < AXES; a++) {
        const unstaged_axis *axis = &p->axes[a];
        tiles *= axis->tiles;
        boxes *= count_boxes(s, a);
        outputs *= axis->output;
        pairs *= t->pairs[a];
        visits *= fmax(axis->output, t->pairs[a] / axis->k_block_taps);
    }
    /* On average, half of a box's last block is idle. */
    double blocks = fmax(boxes, (visits + boxes * (block->slots - 1) / 2) / block->slots);
    double rows = pairs * p->in_channels / (block->along_channels ? 1 : block->lanes) / visits;
    double acc = block->slots * block->channels;
    double row_lines = (double)(block->channels * vector_bytes(block)) / CPU_CACHE_LINE_BYTES;
    double row =
        fmax(fmax(acc, 8), block->slots + block->channels) / 2 + (!block->along_channels  ? 1.5
                                                                  : t->step_channels == 1 ? 0.6
                                                                                          : 0);
    if (rows * row_lines * CPU_CACHE_LINE_BYTES > FIRST_CACHE_BYTES)
        row += row_lines * NEAR_LINE_COST;
    row *= pm_unstaged_arithmetic_share(t);
    double stores = !block->along_channels          ? SCALAR_COST
                    : !p->acc_pitch                 ? 0
                    : p->output_channel_stride == 1 ? 2 * ACC_COST
                                                    : 2 * SCALAR_COST;
    double panel = blocks * (rows * row + BLOCK_COST + acc * ACC_COST * (p->acc_pitch ? 2 : 1)) +
                   boxes * SWEEP_COST + outputs * block->channels * stores;
    double lists = boxes * (BOX_COST + (double)k_block_steps(t) * ENTRY_COST) + visits * ENTRY_COST;
    double work =
        p->panels * panel + ranges * (lists + tiles * TASK_COST) + fetch_cost(s, tiles, ranges);
    /* Cores never finish quite together. */
    double rounds = (double)pm_ceil_div(t->tasks, s->cores) + (s->cores > 1 ? 0.15 : 0);
    t->cost = p->batch > 0 ? work * t->groups / (double)t->tasks * rounds : 0;
    t->issued_multiply_adds =
        p->batch > 0 ? blocks * rows * acc * block->lanes * p->panels * t->groups : 0;
}

/* A tile of at most so many positions. Where the taps span several rows, it has several. */
static void cut_tile(search *s, int64_t most) {
    cpu_unstaged_parameters *p = &s->trial.parameters;
    for (int a = AXIS_W; a >= AXIS_D; a--) {
        int64_t limit = most;
        if (a == AXIS_W && s->phase_taps[AXIS_H] > 1)
            limit = pm_min(MAX_TILE_WIDTH, most / pm_min(s->positions[AXIS_H], 6));
        p->axes[a].tile = (i32)even_part(s->positions[a], limit);
        p->axes[a].tiles = (i32)pm_ceil_div(s->positions[a], p->axes[a].tile);
        most /= p->axes[a].tile;
    }
    p->tile_samples = (i32)even_part(pm_max(1, p->batch), most);
    p->sample_tiles = pm_ceil_div(p->batch, p->tile_samples);
}

static void consider(search *s, bool waits) {
    pm_unstaged_tiling *t = &s->trial;
    cpu_unstaged_parameters *p = &t->parameters;
    int64_t positions = p->tile_samples;
    t->tasks =
        pm_saturating_mul(p->sample_tiles, t->groups * pm_ceil_div(p->panels, p->task_panels));
    for (int a = 0; a < AXES; a++) {
        positions *= p->axes[a].tile;
        t->tasks = pm_saturating_mul(t->tasks, p->axes[a].tiles);
    }
    /* An odd pitch spreads a slot's vectors over the cache's sets. */
    p->acc_pitch = waits ? (i32)positions | 1 : 0;
    int64_t slots_at =
        (int64_t)p->acc_pitch * p->task_panels * t->block.channels * vector_bytes(&t->block);
    int64_t steps_at = slots_at + (positions + t->block.slots) * (int64_t)sizeof(unstaged_slot);
    t->local_bytes =
        steps_at + k_block_steps(t) * (int64_t)sizeof(unstaged_step) + CPU_CACHE_LINE_BYTES;
    if (t->local_bytes > s->local_limit)
        return;
    p->slots_at = (i32)slots_at;
    p->steps_at = (i32)steps_at;
    weigh(s);
    if (t->cost < s->best->cost)
        *s->best = *t;
}

/* With the K block that is set. */
static void try_tiles(search *s) {
    pm_unstaged_tiling *t = &s->trial;
    cpu_unstaged_parameters *p = &t->parameters;
    int64_t k_blocks = count_k_blocks(s);
    bool along_channels = t->block.along_channels;
    if (k_blocks > (along_channels ? MAX_K_BLOCKS : 1) ||
        k_block_steps(t) > MAX_ACC_K / (along_channels ? t->step_channels : 1))
        return;
    bool waits = along_channels && (k_blocks > 1 || p->output_channel_stride != 1 ||
                                    p->out_channels % pm_cpu_panel_channels(&t->block) != 0);
    for (int64_t most = MAX_TILE_POSITIONS; most > 0; most /= 2) {
        cut_tile(s, most);
        for (int64_t ranges = 1; ranges < 2 * (int64_t)p->panels; ranges *= 2) {
            p->task_panels = (i32)pm_ceil_div(p->panels, ranges);
            consider(s, waits);
        }
        if (most <= 32 && s->best->cost < INFINITY)
            break;
    }
}

bool pm_unstaged_find_tiling(pm_unstaged_tiling *tiling, const portmem_device_info *device) {
    search s = {.trial = *tiling,
                .best = tiling,
                .local_limit = pm_cpu_usable_local_bytes(device),
                .cores = pm_max(1, device->multiprocessors)};
    cpu_unstaged_parameters *p = &s.trial.parameters;
    p->panels = (i32)pm_ceil_div(p->out_channels, pm_cpu_panel_channels(&tiling->block));
    p->k_block_channels = p->in_channels;
    for (int a = 0; a < AXES; a++) {
        unstaged_axis *axis = &p->axes[a];
        s.positions[a] = pm_ceil_div(axis->output, axis->spacing);
        s.phase_taps[a] = pm_ceil_div(axis->taps, axis->spacing / axis->common);
        axis->k_block_taps = (i32)s.phase_taps[a];
    }
    tiling->cost = INFINITY;
    /* K blocks of all taps, of a plane's, of a row's, of one, and of some of its channels. */
    try_tiles(&s);
    for (int a = 0; a < AXES; a++) {
        p->axes[a].k_block_taps = 1;
        if (s.phase_taps[a] > 1)
            try_tiles(&s);
    }
    int64_t steps = p->in_channels / tiling->step_channels;
    for (int64_t most = MAX_ACC_K; most >= MAX_ACC_K / 4; most /= 4) {
        p->k_block_channels =
            (i32)even_part(steps, most / tiling->step_channels) * tiling->step_channels;
        if (p->k_block_channels < p->in_channels)
            try_tiles(&s);
    }
    return tiling->cost < INFINITY;
}
