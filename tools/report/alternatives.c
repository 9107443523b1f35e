/* The plans that were not taken: under other workspace limits, and among the candidates. */
#include "tools/printing.h"
#include "tools/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MIB(count) ((uint64_t)(count) << 20)
/* A smaller difference explains nothing. */
#define NOTABLE_RATIO 0.95

/* portmem has no model of a vendor's library, and does not see its launches. */
static bool is_modelled(const portmem_plan_info *info) {
    return info->engine != PORTMEM_ENGINE_VENDOR;
}

/* NaN across engines, whose models do not compare. */
static double relative_cost(const report *r, const portmem_plan_info *other) {
    return is_modelled(other) && other->engine == r->info.engine && r->info.cost > 0
               ? other->cost / r->info.cost
               : NAN;
}

static const char *cost_text(double cost, char text[CELL_BYTES]) {
    return isnan(cost) ? "-" : format_into(text, "%.2fx", cost);
}

static json_t *plan_to_json(const report *r, const portmem_plan_info *info) {
    json_t *entry = json_object();
    put_text(entry, "engine", portmem_engine_name(info->engine));
    put_text(entry, "tile", info->tile);
    put_count(entry, "workspace_bytes", info->workspace_bytes);
    if (!is_modelled(info))
        return entry;
    put_count(entry, "blocks", info->blocks);
    put_count(entry, "threads_per_block", info->threads_per_block);
    put_count(entry, "shared_bytes", info->shared_bytes);
    put_known(entry, "registers", info->registers);
    put_real(entry, "occupancy", info->occupancy >= 0 ? info->occupancy : NAN);
    put_real(entry, "tile_efficiency", info->tile_efficiency);
    put_real(entry, "relative_cost", relative_cost(r, info));
    return entry;
}

static portmem_status describe_within(const report *r, uint64_t limit, portmem_plan_info *info) {
    portmem_plan_options limited = r->plan_options;
    limited.workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    limited.workspace_limit_bytes = limit;
    limited.flags |= PORTMEM_PLAN_DESCRIBE_ONLY;
    limited.tile = NULL;
    portmem_plan *plan;
    portmem_status status = r->operation->plan(&r->problem, r->device.context, &limited, &plan);
    if (status == PORTMEM_OK)
        status = portmem_plan_get_info(plan, info);
    portmem_plan_destroy(plan);
    return status;
}

exit_status report_workspaces(report *r, json_t *result) {
    static const uint64_t limits[] = {0, MIB(1), MIB(8), MIB(32), MIB(256), UINT64_MAX};
    json_t *entries = json_array();
    json_object_set_new(result, "workspaces", entries);
    TABLE_ADD(r->workspaces, "workspace limit", "takes", "model cost", "blocks", "tile");
    portmem_plan_info info = PORTMEM_PLAN_INFO(), listed = PORTMEM_PLAN_INFO();
    for (size_t i = 0; i < COUNT(limits); i++) {
        portmem_status status = describe_within(r, limits[i], &info);
        /* A vendor's library may have no way to run within a small limit. */
        if (status == PORTMEM_ERROR_UNSUPPORTED)
            continue;
        TRY_LIBRARY(status);
        json_t *entry = plan_to_json(r, &info);
        put_known(entry, "limit_bytes", limits[i] == UINT64_MAX ? -1 : (int64_t)limits[i]);
        json_array_append_new(entries, entry);
        if (info.workspace_bytes == listed.workspace_bytes && strcmp(info.tile, listed.tile) == 0)
            continue;
        listed = info;
        TABLE_ADD(r->workspaces,
                  limits[i] == UINT64_MAX ? "unlimited" : FORMAT("%s and up", SIZE_TEXT(limits[i])),
                  SIZE_TEXT(info.workspace_bytes),
                  cost_text(relative_cost(r, &info), (char[CELL_BYTES]){0}),
                  is_modelled(&info) ? FORMAT("%" PRIu64, info.blocks) : "-", info.tile);
    }
    return EXIT_OK;
}

static void name_handicaps(const report *r, const portmem_plan_info *other,
                           const portmem_plan_info *chosen, char text[CELL_BYTES]) {
    if (other->tile_efficiency < NOTABLE_RATIO * chosen->tile_efficiency)
        append_text(text, "; ", "its tiles waste more");
    if (other->blocks < r->device.info.multiprocessors && other->blocks < chosen->blocks)
        append_text(text, "; ", "too few blocks for the device");
    if (other->occupancy >= 0 && other->occupancy < NOTABLE_RATIO * chosen->occupancy)
        append_text(text, "; ", "lower occupancy");
    if (other->workspace_bytes > chosen->workspace_bytes)
        append_text(text, "; ", "more passes through the workspace");
    if (!*text && other->workspace_bytes < chosen->workspace_bytes)
        append_text(text, "; ", "does without what the workspace saves");
    if (!*text && other->blocks > chosen->blocks)
        append_text(text, "; ", "more blocks, each reusing less");
}

static const char *verdict(const report *r, const portmem_plan_info *other,
                           const portmem_plan_info *chosen, char text[CELL_BYTES]) {
    if (strcmp(other->tile, chosen->tile) == 0)
        return "chosen";
    if (other->is_refused)
        return "as compiled, it does not fit the device";
    if (r->plan_options.tile)
        return "--tile named another";
    if (chosen->tuning != PORTMEM_TUNING_NONE)
        return "the tuning record prefers another";
    if (other->engine != chosen->engine)
        return "another engine is preferred, until tuning finds this faster";
    name_handicaps(r, other, chosen, text);
    if (*text)
        return text;
    return other->cost > chosen->cost ? "the model expects it to be slower"
                                      : "no better, so kept as a fallback";
}

exit_status report_candidates(report *r, json_t *result) {
    json_t *entries = json_array();
    json_object_set_new(result, "candidates", entries);
    TABLE_ADD(r->candidates, "candidate", "model cost", "useful", "workspace", "verdict");
    for (uint32_t i = 0; i < portmem_plan_candidate_count(r->plan); i++) {
        portmem_plan_info info = PORTMEM_PLAN_INFO();
        TRY_LIBRARY(portmem_plan_get_candidate(r->plan, i, &info));
        const char *reason = verdict(r, &info, &r->info, (char[CELL_BYTES]){0});
        json_t *entry = plan_to_json(r, &info);
        put_flag(entry, "chosen", strcmp(info.tile, r->info.tile) == 0);
        put_text(entry, "reason", reason);
        json_array_append_new(entries, entry);
        TABLE_ADD(r->candidates, info.tile,
                  cost_text(relative_cost(r, &info), (char[CELL_BYTES]){0}),
                  is_modelled(&info) ? FORMAT("%.0f%%", 100 * info.tile_efficiency) : "-",
                  SIZE_TEXT(info.workspace_bytes), reason);
    }
    return EXIT_OK;
}
