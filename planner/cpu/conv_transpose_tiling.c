#include "planner/cpu/conv_transpose_tiling.h"

#include "base/arithmetic.h"
#include "planner/cpu/limits.h"
#include "planner/problem/conv.h"

#include <math.h>

#define MAX_ACC_K 1024
#define MAX_COLUMN_TAPS 128
#define MAX_TILE_SLOTS 1024
#define TASKS_PER_CORE 4
#define LEAST_PHASES_PER_TAP                                                                       \
    4 /* from here on, writing some outputs twice costs less than it saves */

typedef struct search {
    pm_cpu_tiling trial;
    pm_cpu_tiling *best;
    int64_t local_limit;
    uint32_t cores;
    double live_taps[AXES];
} search;

/* The size of equal parts, each at most `most`. */
static int64_t even_part(int64_t total, int64_t most) {
    return pm_ceil_div(total, pm_ceil_div(total, most));
}

bool pm_cpu_can_fold(const conv_axis *width) {
    return width->taps <= PM_CPU_MAX_FOLD_TAPS && width->stride <= PM_CPU_MAX_FOLD_PHASES &&
           (int64_t)(width->taps - 1) * width->dilation / width->stride <= PM_CPU_MAX_FOLD_HALO;
}

bool pm_cpu_skips_gaps(const conv_geometry *geometry) {
    const conv_axis *width = &geometry->axes[AXIS_W];
    return width->stride > PM_CPU_MAX_FOLD_PHASES && pm_axis_is_dense(width) &&
           pm_min(width->stride, width->output) / LEAST_PHASES_PER_TAP >= width->taps &&
           geometry->epilogue.beta.bits == 0;
}

/* Gives the count of the spans' panels. */
static int64_t cut_spans(i32 ends[CPU_PHASE_SPANS], const conv_axis *width, int64_t panel) {
    /* The phases at which the inputs move on by one, the taps run out, and the outputs do. */
    int64_t cuts[] = {-(int64_t)width->padding, (int64_t)width->taps - width->padding,
                      width->output};
    int64_t first = 0, panels = 0;
    for (int span = 0; span < CPU_PHASE_SPANS; span++) {
        int64_t end = pm_min(width->stride, width->output);
        for (size_t i = 0; i < PM_COUNT(cuts); i++) {
            int64_t phase = cuts[i] - pm_floor_div(cuts[i], width->stride) * width->stride;
            end = phase > first ? pm_min(end, phase) : end;
        }
        panels += pm_ceil_div(end - first, panel);
        first = ends[span] = (i32)end;
    }
    return panels;
}

bool pm_cpu_should_span_phases(const conv_geometry *geometry) {
    const conv_axis *width = &geometry->axes[AXIS_W];
    return !pm_cpu_can_fold(width) && width->dilation == 1 &&
           geometry->out_channels < pm_min(width->stride, PM_CPU_MAX_FOLD_PHASES) &&
           width->stride / LEAST_PHASES_PER_TAP < width->taps;
}

static void describe_axes(pm_cpu_tiling *tiling) {
    cpu_conv_transpose_parameters *p = &tiling->parameters;
    int64_t panel = pm_cpu_panel_channels(&tiling->block);
    p->panels = (i32)pm_ceil_div(p->geometry.out_channels, tiling->block.spans_phases ? 1 : panel);
    p->columns = p->panels;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *shape = &p->geometry.axes[a];
        bool is_folded = a == AXIS_W && tiling->block.is_folded;
        int64_t common = pm_gcd(shape->dilation, shape->stride);
        p->axes[a] = (cpu_transposed_axis){
            .positions = (i32)pm_ceil_div(shape->output, shape->stride),
            .phases = is_folded ? 1 : (i32)pm_min(shape->stride, shape->output),
            .taps = is_folded ? 1 : shape->taps,
            .common = (i32)common,
            .inverse = (i32)pm_modular_inverse(shape->dilation / common, shape->stride / common),
        };
        if (a == AXIS_W && tiling->block.spans_phases) {
            p->axes[a].phases = (i32)cut_spans(p->span_ends, shape, panel);
        } else if (a == AXIS_W && pm_cpu_skips_gaps(&p->geometry)) {
            p->axes[a].phases = shape->taps;
            p->axes[a].first_phase =
                (i32)(pm_round_up(shape->padding, shape->stride) - shape->padding);
        }
        p->axes[a].k_block_taps = p->axes[a].taps;
        p->columns = pm_saturating_mul(p->columns, p->axes[a].phases);
    }
}

/* Derives the halo, the taps of a column and the count of K blocks from the K block's size. */
static void set_k_block(pm_cpu_tiling *tiling, int64_t channels) {
    cpu_conv_transpose_parameters *p = &tiling->parameters;
    int64_t bundle = CPU_BUNDLE_CHANNELS(tiling->block.along_channels);
    int64_t even = even_part(p->geometry.in_channels, channels);
    p->k_block_channels =
        (i32)(even < p->geometry.in_channels && even > bundle ? pm_round_up(even, bundle) : even);
    p->k_blocks = pm_ceil_div(p->geometry.in_channels, p->k_block_channels);
    tiling->column_taps = 1;
    for (int a = 0; a < AXES; a++) {
        const conv_axis *shape = &p->geometry.axes[a];
        const cpu_transposed_axis *axis = &p->axes[a];
        int64_t whole_reach = (int64_t)(shape->taps - 1) * shape->dilation;
        tiling->halo[a] =
            axis->k_block_taps == axis->taps
                ? pm_ceil_div(shape->padding, shape->stride) -
                      pm_ceil_div(shape->padding - whole_reach, shape->stride)
                : pm_ceil_div((int64_t)(axis->k_block_taps - 1) * shape->dilation, shape->stride);
        tiling->column_taps *= pm_ceil_div(axis->k_block_taps, shape->stride / axis->common);
        p->k_blocks *= pm_ceil_div(axis->taps, axis->k_block_taps);
    }
}

static int64_t folded_k(const pm_cpu_tiling *tiling) {
    const pm_cpu_block *block = &tiling->block;
    int64_t period =
        block->is_folded ? block->fold_phases / tiling->parameters.axes[AXIS_W].common : 1;
    return pm_ceil_div(block->fold_taps, period);
}

int64_t pm_cpu_count_slots(const pm_cpu_tiling *tiling, int64_t samples, const int64_t size[AXES]) {
    int64_t lanes = pm_cpu_slot_positions(&tiling->block);
    /* Vectors may start afresh at each row, plane or sample, or run on to the tile's end. */
    int64_t span = size[AXIS_W], pitch = size[AXIS_W] + tiling->halo[AXIS_W];
    int64_t slots = pm_ceil_div(span, lanes);
    for (int a = AXIS_H; a >= AXIS_D; a--) {
        span += (size[a] - 1) * pitch;
        pitch *= size[a] + tiling->halo[a];
        slots = pm_min(slots * size[a], pm_ceil_div(span, lanes));
    }
    return pm_min(slots * samples, pm_ceil_div(span + (samples - 1) * pitch, lanes));
}

/* Lays out local memory for the tile and the columns that are set. False if they do not fit. */
static bool lay_out(search *s) {
    pm_cpu_tiling *tiling = &s->trial;
    const pm_cpu_block *block = &tiling->block;
    cpu_conv_transpose_parameters *p = &tiling->parameters;
    int64_t size[AXES], staged = p->tile_samples;
    for (int a = 0; a < AXES; a++) {
        size[a] = p->axes[a].tile;
        staged = pm_saturating_mul(staged, size[a] + tiling->halo[a]);
    }
    if (staged > s->local_limit || tiling->column_taps > MAX_COLUMN_TAPS ||
        (p->k_blocks > 1 && p->task_columns > s->local_limit))
        return false;
    int64_t blocks = pm_ceil_div(pm_cpu_count_slots(tiling, p->tile_samples, size), block->slots);
    int64_t real_bytes = pm_cpu_real_bytes(block), line = CPU_CACHE_LINE_BYTES;
    int64_t kept_blocks = p->k_blocks > 1 ? blocks * p->task_columns : 1;
    int64_t panel_floats =
        tiling->column_taps * p->k_block_channels * block->fold_taps * pm_cpu_panel_channels(block);

    int64_t bundle = CPU_BUNDLE_CHANNELS(block->along_channels);
    int64_t slots_at = CPU_BUNDLE_PITCH(staged * bundle, pm_cpu_slot_positions(block)) *
                       pm_ceil_div(p->k_block_channels, bundle) * real_bytes;
    int64_t taps_at = slots_at + blocks * block->slots * (int64_t)sizeof(cpu_slot);
    int64_t acc_at = pm_round_up(taps_at + tiling->column_taps * (int64_t)sizeof(cpu_tap), line);
    int64_t panel_at = pm_round_up(
        acc_at + kept_blocks * pm_cpu_block_vectors(block) * block->lanes * real_bytes, line);
    /* A panel in global memory takes the same room in the cache, but has no hard limit. */
    int64_t panel_bytes = panel_floats * real_bytes;
    int64_t cached_bytes =
        tiling->packs_locally ? panel_bytes : pm_min(panel_bytes, s->local_limit / 2);
    if (panel_at + cached_bytes + line > s->local_limit || blocks * block->slots > MAX_TILE_SLOTS)
        return false;
    p->slots_at = (i32)slots_at;
    p->taps_at = (i32)taps_at;
    p->acc_at = (i32)acc_at;
    p->panel_at = (i32)panel_at;
    tiling->local_bytes = panel_at + (tiling->packs_locally ? panel_bytes : 0) + line;
    return true;
}

/* Sets `*extent` to the largest equal part of `total` that fits. False if not even 1 does. */
static bool grow(search *s, i32 *extent, int64_t total) {
    int64_t fits = 0, most = pm_min(total, MAX_TILE_SLOTS * s->trial.block.lanes);
    for (*extent = (i32)most; fits < most; *extent = (i32)((fits + most + 1) / 2)) {
        if (lay_out(s))
            fits = *extent;
        else
            most = *extent - 1;
    }
    *extent = (i32)even_part(total, pm_max(fits, 1));
    return fits > 0;
}

static int64_t count_tiles(cpu_conv_transpose_parameters *p) {
    p->sample_tiles = pm_ceil_div(p->geometry.batch, p->tile_samples);
    int64_t tiles = p->sample_tiles * p->geometry.groups;
    for (int a = 0; a < AXES; a++) {
        p->axes[a].tiles = (i32)pm_ceil_div(p->axes[a].positions, p->axes[a].tile);
        tiles *= p->axes[a].tiles;
    }
    return tiles;
}

static void consider(search *s) {
    pm_cpu_tiling *trial = &s->trial;
    cpu_conv_transpose_parameters *p = &trial->parameters;
    if (!lay_out(s))
        return;
    p->column_ranges = pm_ceil_div(p->columns, p->task_columns);
    trial->tasks = pm_saturating_mul(count_tiles(p), p->column_ranges);
    pm_cpu_weigh_tiling(trial, s->live_taps, s->cores);
    if (trial->cost < s->best->cost)
        *s->best = *trial;
}

/* With too few tiles for the cores, also tries fewer columns in a task, and smaller tiles. */
static void consider_sharing(search *s) {
    cpu_conv_transpose_parameters *p = &s->trial.parameters;
    consider(s);
    int64_t tiles = pm_max(1, count_tiles(p)), columns = p->task_columns;
    int64_t tasks = pm_saturating_mul(tiles, pm_ceil_div(p->columns, columns));
    if (tasks >= (int64_t)s->cores * TASKS_PER_CORE * 2)
        return;
    int64_t ways = s->cores / pm_gcd(tiles, s->cores);
    for (int64_t more = ways; more <= ways * TASKS_PER_CORE; more *= TASKS_PER_CORE) {
        p->task_columns = pm_min(columns, pm_ceil_div(p->columns, more));
        consider(s);
        p->task_columns = columns;
        i32 *extents[] = {&p->tile_samples, &p->axes[AXIS_D].tile, &p->axes[AXIS_H].tile,
                          &p->axes[AXIS_W].tile};
        i32 **outermost = extents;
        while (**outermost == 1 && outermost < &extents[PM_COUNT(extents) - 1])
            outermost++;
        i32 whole = **outermost;
        **outermost = (i32)pm_ceil_div(whole, more);
        consider(s);
        **outermost = whole;
    }
}

/* For a width that is set: as many rows as fit, then planes, then samples. */
static void try_width(search *s) {
    cpu_conv_transpose_parameters *p = &s->trial.parameters;
    cpu_transposed_axis *depth = &p->axes[AXIS_D], *height = &p->axes[AXIS_H];
    p->tile_samples = depth->tile = 1;
    if (!grow(s, &height->tile, height->positions))
        return;
    if (height->tile == height->positions) {
        grow(s, &depth->tile, depth->positions);
        if (depth->tile == depth->positions)
            grow(s, &p->tile_samples, pm_max(1, p->geometry.batch));
    }
    consider_sharing(s);
    /* Thicker tiles re-read less of a halo in depth. */
    for (int64_t planes = 2; planes <= 4 && s->trial.halo[AXIS_D] > 0; planes *= 2) {
        if (depth->tile >= pm_min(planes, depth->positions))
            continue;
        depth->tile = (i32)even_part(depth->positions, planes);
        if (grow(s, &height->tile, height->positions))
            consider_sharing(s);
    }
}

static void try_widths(search *s) {
    cpu_conv_transpose_parameters *p = &s->trial.parameters;
    cpu_transposed_axis *width = &p->axes[AXIS_W];
    int64_t lanes = pm_cpu_slot_positions(&s->trial.block);
    p->tile_samples = p->axes[AXIS_D].tile = p->axes[AXIS_H].tile = 1;
    if (!grow(s, &width->tile, width->positions))
        return;
    int64_t widest = width->tile;
    if (widest == width->positions)
        try_width(s);
    int64_t block_width = lanes * s->trial.block.slots;
    int64_t unit = widest >= block_width ? block_width : pm_min(widest, lanes);
    int64_t narrower = widest == width->positions ? pm_ceil_div(widest, 2) : widest;
    for (int tries = 0; tries < 3 && narrower >= unit; tries++, narrower /= 2) {
        width->tile = (i32)(narrower / unit * unit);
        try_width(s);
    }
}

static void try_k_block(search *s, int64_t channels) {
    cpu_conv_transpose_parameters *p = &s->trial.parameters;
    set_k_block(&s->trial, channels);
    p->taps_per_acc = (i32)pm_max(1, MAX_ACC_K / (p->k_block_channels * folded_k(&s->trial)));
    if (p->k_blocks == 1) {
        p->task_columns = p->columns;
        try_widths(s);
        return;
    }
    /* A task keeps the partial sums of all its columns, so it can have only so many. */
    const pm_cpu_block *block = &s->trial.block;
    int64_t column_values = pm_cpu_panel_channels(block) * block->fold_phases;
    for (int64_t values = 512; values >= 8; values /= 4) {
        p->task_columns = even_part(p->columns, pm_max(1, values / column_values));
        try_widths(s);
        if (values <= 128 && s->best->cost < INFINITY)
            break;
    }
}

/* Halves the taps of a K block on the axis where they weigh most. False if each axis has one. */
static bool halve_taps(pm_cpu_tiling *tiling) {
    cpu_transposed_axis *axes = tiling->parameters.axes;
    int worst = -1;
    for (int a = 0; a < AXES; a++)
        if (axes[a].k_block_taps > 1 && (worst < 0 || tiling->halo[a] > tiling->halo[worst]))
            worst = a;
    if (worst >= 0)
        axes[worst].k_block_taps = (axes[worst].k_block_taps + 1) / 2;
    return worst >= 0;
}

/* Whether the halo leaves room for a tile of some size, were a K block to have few channels. */
static bool has_room_for_halo(search *s) {
    set_k_block(&s->trial, 1);
    int64_t staged =
        pm_min(8, s->trial.parameters.geometry.in_channels) * pm_cpu_real_bytes(&s->trial.block);
    for (int a = 0; a < AXES; a++)
        staged = pm_saturating_mul(staged, s->trial.halo[a] + 1);
    return staged <= s->local_limit / 8 && s->trial.column_taps <= MAX_COLUMN_TAPS;
}

bool pm_cpu_find_tiling(const conv_geometry *geometry, const pm_cpu_block *block,
                        bool packs_locally, const portmem_device_info *device,
                        pm_cpu_tiling *tiling) {
    search s = {
        .trial = {.block = *block,
                  .packs_locally = packs_locally,
                  .parameters.geometry = *geometry},
        .best = tiling,
        .local_limit = pm_cpu_usable_local_bytes(device),
        .cores = device->multiprocessors ? device->multiprocessors : 1,
    };
    tiling->cost = INFINITY;
    describe_axes(&s.trial);
    for (int a = 0; a < AXES; a++)
        s.live_taps[a] =
            pm_conv_transpose_axis_pairs(&geometry->axes[a]) / s.trial.parameters.axes[a].positions;
    while (!has_room_for_halo(&s) && halve_taps(&s.trial))
        continue;
    do {
        /* K blocks of few channels are a last resort. */
        int64_t channels = pm_min(geometry->in_channels, MAX_ACC_K / folded_k(&s.trial));
        for (; channels > 0 && (channels >= 64 || tiling->cost == INFINITY); channels /= 3)
            try_k_block(&s, channels);
        if (tiling->cost == INFINITY)
            try_k_block(&s, 1);
    } while (tiling->cost == INFINITY && halve_taps(&s.trial));
    return tiling->cost < INFINITY;
}
