/* Fits Winograd's method to a conv or a conv_transpose, and offers it beside the direct one. */
#include "planner/cpu/engine.h"

#include "planner/cpu/conv_weights.h"
#include "planner/cpu/limits.h"
#include "planner/cpu/winograd_tiling.h"

#include <math.h>
#include <stdio.h>

#define MAX_DEPTH_WINDOW 8
#define PACK_CHANNELS 16
#define REPORT_COST 1e9 /* of the work between two reports of progress */

/* Prepared weights stay in memory for good. So they are kept transformed only if that adds few
 * bytes, and promises a gain on a grid of middling size. A conv_transpose, whose phases make it
 * slow to transform its own, may add more for a large gain. */
#define FEW_BYTES 4194304.0
#define MANY_BYTES 25165824.0
#define GAIN 1.15
#define LARGE_GAIN 1.6
#define TYPICAL_POSITIONS 24

/* More points save more multiplications, on a grid that their longer spans fill. */
static const int32_t point_counts[] = {6, 8};

/* Gives each phase the places of the window that have a tap, and the points that those need.
 * False if a tap has no place. */
static bool place_taps(winograd_axis *axis, int points) {
    int placed = 0;
    axis->points = 0;
    for (int i = 0; i < axis->input_phases * axis->output_phases; i++) {
        winograd_phase *phase = &axis->phases[i];
        *phase =
            (winograd_phase){.first_place = (short)axis->window, .points_before = axis->points};
        for (int place = 0; place < axis->window; place++) {
            int tap = axis->first_tap + place * axis->tap_step + i;
            if (tap < 0 || tap >= axis->taps)
                continue;
            phase->first_place = (short)pm_min(phase->first_place, place);
            phase->end_place = (short)(place + 1);
            placed++;
        }
        phase->first_point = (short)(phase->first_place > 0);
        phase->end_point = (short)(points - (phase->end_place < axis->window));
        axis->points += phase->end_point - phase->first_point;
    }
    return placed == axis->taps;
}

/* Puts the taps where they need the fewest points. False if they do not fit the window. */
static bool fit_axis(const conv_axis *given, bool is_transposed, int window, int points,
                     winograd_axis *best) {
    int64_t stride = given->stride, padding = given->padding, last = given->output - 1;
    if (!pm_axis_is_dense(given) || stride > WINOGRAD_MAX_PHASES || given->taps < stride ||
        given->taps > window * stride)
        return false;
    int64_t begin = is_transposed ? pm_ceil_div(padding - given->taps + 1, stride) : -padding;
    int64_t end = is_transposed ? pm_floor_div(last + padding, stride) + 1
                                : last * stride + given->taps - padding;
    winograd_axis axis = {.input_stride = given->input_stride,
                          .output_stride = given->output_stride,
                          .input_begin = (i32)pm_min(pm_max(begin, 0), given->input),
                          .input_end = (i32)pm_min(pm_max(end, 0), given->input),
                          .output = given->output,
                          .input_phases = is_transposed ? 1 : (i32)stride,
                          .output_phases = is_transposed ? (i32)stride : 1,
                          .taps = given->taps,
                          .tap_step = (i32)(is_transposed ? -stride : stride),
                          .window = window};
    int64_t span = pm_max(1, points - window + 1);
    axis.spans = (i32)pm_ceil_div(given->output, span * axis.output_phases);
    bool fits = false;
    for (int64_t idle = 0; idle < window; idle++) { /* places before the first that has a tap */
        axis.first_input = begin - idle * axis.input_phases;
        axis.first_tap =
            (i32)(is_transposed ? padding - axis.first_input * stride : -idle * stride);
        if (place_taps(&axis, points) && (!fits || axis.points < best->points)) {
            *best = axis;
            fits = true;
        }
    }
    return fits;
}

static bool fit_axes(const pm_conv_problem *problem, pm_winograd *w) {
    const conv_axis *given = problem->geometry.axes;
    winograd_axis *axes = w->parameters.axes;
    bool is_transposed = problem->direction == PM_CONV_TRANSPOSE;
    int window = 1;
    while (!fit_axis(&given[AXIS_D], is_transposed, window, 1, &axes[AXIS_D]))
        if (++window > MAX_DEPTH_WINDOW)
            return false;
    w->is_flat = given[AXIS_H].taps == 1;
    if (w->is_flat && w->points == 6)
        return false; /* along one axis, the longer span always pays */
    for (window = 3; window <= w->points - 3; window += 2) {
        if (fit_axis(&given[AXIS_W], is_transposed, window, w->points, &axes[AXIS_W]) &&
            fit_axis(&given[AXIS_H], is_transposed, w->is_flat ? 1 : window,
                     w->is_flat ? 1 : w->points, &axes[AXIS_H])) {
            int64_t span = pm_winograd_span(w), direct = given[AXIS_W].taps * span;
            direct *= given[AXIS_H].taps * (w->is_flat ? 1 : span);
            return (int64_t)axes[AXIS_H].points * axes[AXIS_W].points < direct;
        }
    }
    return false;
}

/* With plain weights. False where the method does not apply, or saves no multiplication. */
static bool describe(const pm_conv_problem *problem, const portmem_device_info *device,
                     int32_t points, pm_winograd *w) {
    const conv_geometry *g = &problem->geometry;
    int32_t lanes = pm_cpu_lanes(device->vector_width), vectors = g->out_channels > lanes ? 2 : 1;
    *w = (pm_winograd){.parameters = {.epilogue = g->epilogue,
                                      .input_batch_stride = g->input_batch_stride,
                                      .input_channel_stride = g->input_channel_stride,
                                      .output_batch_stride = g->output_batch_stride,
                                      .output_channel_stride = g->output_channel_stride,
                                      .in_channels = g->in_channels,
                                      .out_channels = g->out_channels},
                       .batch = g->batch,
                       .groups = g->groups,
                       .type = problem->type,
                       .lanes = lanes,
                       .slots = vectors == 2 && pm_cpu_registers(lanes) < 32 ? 6 : 12,
                       .panel_vectors = vectors,
                       .points = points};
    if (problem->type == PORTMEM_DTYPE_F64 || g->out_channels == 1 || !fit_axes(problem, w))
        return false;
    /* The costs of a `conv_transpose`, unlike the others, give 16 lanes one multiplier. */
    w->vector_cost = lanes == 16 && problem->direction == PM_CONV_TRANSPOSE ? 2 : 1;
    cpu_winograd_parameters *p = &w->parameters;
    p->panels = (i32)pm_ceil_div(g->out_channels, pm_winograd_panel_channels(w));
    p->n_blocks =
        (int64_t)p->panels * p->axes[AXIS_D].output_phases * p->axes[AXIS_H].output_phases;
    p->cells = pm_max(1, g->batch) * p->axes[AXIS_H].spans * p->axes[AXIS_W].spans;
    int64_t taps = pm_winograd_taps(w);
    bool is_transposed = problem->direction == PM_CONV_TRANSPOSE;
    int64_t lane_stride = is_transposed ? taps : taps * g->in_channels;
    p->filters = (winograd_filters){.group_stride = taps * g->in_channels * g->out_channels,
                                    .vector_stride = lane_stride * lanes,
                                    .lane_stride = lane_stride,
                                    .channel_stride = is_transposed ? taps * g->out_channels : taps,
                                    .tap_stride = 1};
    return true;
}

static void start_step(pm_step *step, const pm_program *program, const pm_winograd *w,
                       int64_t blocks) {
    pm_step_init(step, program, &w->parameters, 1, blocks);
    pm_step_define(step, "LANES", w->lanes);
    pm_step_define(step, "PANEL_VECTORS", w->panel_vectors);
    pm_step_define(step, "POINTS", w->points);
    pm_step_define(step, "WINDOW", w->parameters.axes[AXIS_W].window);
    pm_step_define(step, "IS_FLAT", w->is_flat);
    pm_step_define(step, "PACKS_LOCALLY", w->packs_locally);
    pm_step_define(step, "STAGES_FILTERS",
                   program == &pm_cpu_winograd_pack || pm_winograd_stages_filters(w));
    step->shared_bytes = (uint32_t)w->local_bytes;
    step->blocks_per_launch = PM_CPU_MAX_LAUNCH_BLOCKS;
}

/* False if local memory has no room for one input channel's filters. */
static bool write_pack_step(pm_step *step, pm_winograd w, const portmem_device_info *device) {
    cpu_winograd_parameters *p = &w.parameters;
    int64_t bytes = pm_winograd_taps(&w) * pm_winograd_panel_channels(&w) * (int64_t)sizeof(float);
    int64_t room = pm_cpu_local_bytes(device) - CPU_CACHE_LINE_BYTES;
    if (room < bytes)
        return false;
    p->k_block_channels = (i32)pm_min(PACK_CHANNELS, room / bytes);
    w.local_bytes = p->k_block_channels * bytes + CPU_CACHE_LINE_BYTES;
    start_step(step, &pm_cpu_winograd_pack, &w,
               (int64_t)w.groups * p->panels * pm_ceil_div(p->in_channels, p->k_block_channels));
    pm_step_define(step, "STORAGE", w.type);
    return true;
}

/* False if it does not fit the device. */
static bool write_schedule(const pm_conv_problem *problem, const portmem_device_info *device,
                           pm_winograd w, pm_schedule *schedule) {
    if (!pm_winograd_find_tiling(&w, device))
        return false;
    conv_geometry transposed = problem->direction == PM_CONV_TRANSPOSE
                                   ? problem->geometry
                                   : pm_conv_adjoint(&problem->geometry);
    *schedule = (pm_schedule){.engine = PORTMEM_ENGINE_CPU,
                              .multiply_adds = pm_conv_transpose_multiply_adds(&transposed),
                              .issued_multiply_adds = w.batch > 0 ? w.issued_multiply_adds : 0,
                              .occupancy = -1,
                              .cost = w.cost};
    int span = (int)pm_winograd_span(&w);
    snprintf(schedule->tile, sizeof schedule->tile, "winograd-%dx%d%s", w.is_flat ? 1 : span, span,
             w.packs_locally ? "" : "-packed");
    if (!w.packs_locally) {
        pm_step packing;
        if (!write_pack_step(&packing, w, device))
            return false;
        pm_conv_add_packing(schedule, &packing, (uint64_t)pm_winograd_packed_bytes(&w),
                            problem->has_prepared_weights);
        if (!problem->has_prepared_weights)
            schedule->cost += pm_winograd_packing_cost(&w, device);
    }
    schedule->main_step = schedule->step_count++;
    pm_step *step = &schedule->steps[schedule->main_step];
    start_step(step, &pm_cpu_winograd, &w, w.batch > 0 ? w.tasks : 0);
    pm_step_define(step, "BLOCK_SLOTS", w.slots);
    double reports = fmax(1, w.cost / REPORT_COST);
    step->blocks_per_report = pm_round_up((int64_t)ceil((double)w.tasks / reports),
                                          pm_max(1, device->multiprocessors) * 8);
    step->operands[0].slot = PM_SLOT_CONV_INPUT;
    step->operands[1].slot = schedule->workspace_bytes ? PM_SLOT_WORKSPACE : PM_SLOT_CONV_WEIGHT;
    pm_step_set_output(step, 2, PM_SLOT_OUTPUT, w.type, w.type);
    return true;
}

static void plan_direct(const pm_conv_problem *problem, const pm_request *request,
                        pm_candidates *candidates) {
    if (problem->direction == PM_CONV_TRANSPOSE)
        pm_cpu_plan_conv_transpose(problem, request, candidates);
    else
        pm_cpu_plan_conv(problem, request, candidates);
}

/* The same filters on a channels-last grid of middling size. */
static pm_conv_problem typical_problem(const pm_conv_problem *problem) {
    pm_conv_problem typical = {.direction = problem->direction,
                               .geometry = problem->geometry,
                               .spatial_rank = problem->spatial_rank,
                               .type = problem->type,
                               .has_prepared_weights = true,
                               .has_channels_last_input = true,
                               .has_channels_last_output = true};
    bool is_transposed = problem->direction == PM_CONV_TRANSPOSE;
    conv_geometry *g = &typical.geometry;
    g->epilogue = pm_epilogue(problem->type, PORTMEM_ACTIVATION_NONE, 0, false);
    g->batch = g->input_channel_stride = g->output_channel_stride = 1;
    g->input_batch_stride = (int64_t)g->groups * g->in_channels;
    g->output_batch_stride = (int64_t)g->groups * g->out_channels;
    for (int a = AXIS_W; a >= AXIS_D; a--) {
        conv_axis *axis = &g->axes[a];
        i32 positions = axis->taps == 1 && a != AXIS_W ? 1 : TYPICAL_POSITIONS;
        axis->input = axis->output = positions;
        *(is_transposed ? &axis->output : &axis->input) *= axis->stride;
        axis->padding = is_transposed ? axis->padding % axis->stride : axis->taps / 2;
        axis->input_stride = g->input_batch_stride;
        axis->output_stride = g->output_batch_stride;
        g->input_batch_stride *= axis->input;
        g->output_batch_stride *= axis->output;
    }
    return typical;
}

/* The points at which prepared weights are kept transformed, or 0 if they are not. `scratch` is
 * empty before and after. */
static int32_t choose_prepared_points(const pm_conv_problem *problem, const pm_request *request,
                                      pm_candidates *scratch) {
    pm_request unlimited = *request;
    unlimited.workspace_limit_bytes = UINT32_MAX;
    double best_cost = INFINITY;
    int32_t best = 0;
    for (size_t i = 0; i < PM_COUNT(point_counts); i++) {
        pm_winograd w;
        if (!describe(problem, request->device, point_counts[i], &w))
            continue;
        double plain =
            (double)w.parameters.filters.group_stride * w.groups * pm_dtype_bytes(w.type);
        double added = (double)pm_winograd_packed_bytes(&w) - plain;
        if (added > (problem->direction == PM_CONV_TRANSPOSE ? MANY_BYTES : FEW_BYTES))
            continue;
        pm_conv_problem typical = typical_problem(problem);
        pm_schedule schedule;
        if (!describe(&typical, request->device, point_counts[i], &w) ||
            !write_schedule(&typical, request->device, w, &schedule))
            continue;
        if (scratch->count == 0)
            plan_direct(&typical, &unlimited, scratch);
        double gain = scratch->count > 0 ? scratch->schedules[0].cost / schedule.cost : 0;
        if (gain > (added > FEW_BYTES ? LARGE_GAIN : GAIN) && schedule.cost < best_cost) {
            best_cost = schedule.cost;
            best = w.points;
        }
    }
    scratch->count = 0;
    return best;
}

/* Has the kernel read the weights that were prepared for a direct kernel, so that the extents can
 * still decide between the two. False for any other layout. */
static bool share_prepared(pm_winograd *w, const pm_schedule *direct,
                           const pm_conv_problem *problem, const portmem_device_info *device) {
    cpu_winograd_parameters *p = &w->parameters;
    pm_cpu_weights weights = pm_cpu_lay_out_weights(problem, false, device);
    if (!pm_cpu_reads_prepared(direct, &weights) || p->out_channels < w->lanes)
        return false;
    p->filters = (winograd_filters){.group_stride = weights.group_stride,
                                    .vector_stride = weights.vector_stride,
                                    .lane_stride = 1,
                                    .channel_stride = weights.lanes,
                                    .tap_stride = weights.tap_stride};
    return true;
}

static void add_packed(const pm_conv_problem *problem, const pm_request *request, int32_t points,
                       pm_candidates *candidates) {
    pm_winograd w;
    pm_schedule schedule;
    if (describe(problem, request->device, points, &w) &&
        (problem->has_prepared_weights ||
         (uint64_t)pm_winograd_packed_bytes(&w) <= request->workspace_limit_bytes) &&
        write_schedule(problem, request->device, w, &schedule))
        pm_candidates_add(candidates, &schedule);
}

/* A task that transforms its own weights needs a large M, and so takes the fewest points. */
static void add_locally_packed(const pm_conv_problem *problem, const portmem_device_info *device,
                               pm_candidates *candidates) {
    const pm_schedule *direct = &candidates->schedules[0];
    pm_winograd w;
    pm_schedule schedule;
    if (!describe(problem, device, point_counts[0], &w) &&
        !describe(problem, device, point_counts[1], &w))
        return;
    w.packs_locally = true;
    if ((problem->has_prepared_weights && !share_prepared(&w, direct, problem, device)) ||
        !write_schedule(problem, device, w, &schedule))
        return;
    schedule.prepare = direct->prepare;
    schedule.prepared_weight_bytes = direct->prepared_weight_bytes;
    pm_candidates_add(candidates, &schedule);
}

void pm_cpu_plan_either_method(const pm_conv_problem *problem, const pm_request *request,
                               pm_candidates *candidates) {
    bool is_allowed = request->math & PORTMEM_MATH_ALLOW_WINOGRAD;
    bool is_prepared = problem->has_prepared_weights;
    int32_t points =
        is_allowed && is_prepared ? choose_prepared_points(problem, request, candidates) : 0;
    if (points > 0) {
        add_packed(problem, request, points, candidates);
        return;
    }
    plan_direct(problem, request, candidates);
    if (!is_allowed || candidates->count == 0 || problem->geometry.batch == 0)
        return;
    add_locally_packed(problem, request->device, candidates);
    for (size_t i = 0; i < PM_COUNT(point_counts) && !is_prepared; i++)
        add_packed(problem, request, point_counts[i], candidates);
}
