/* Makes stream plans, and describes them. */
#include "api/stream/plan.h"

#include "api/context.h"
#include "api/memory/pool.h"
#include "api/stream/conveyor.h"
#include "api/structs.h"
#include "base/arithmetic.h"
#include "base/size.h"
#include "planner/stream/search.h"

#include <inttypes.h>
#include <stdlib.h>

/* A workspace gets at most this share of what the budget has beyond the smallest cut. */
#define WORKSPACE_SHARE 4

/* What planning works from. */
typedef struct draft {
    const void *desc;
    portmem_plan_options options;
    uint64_t workspace_limit_bytes;
    pm_stream_limits limits;
} draft;

static void drop_chunk_plans(portmem_stream_plan *plan) {
    portmem_plan_destroy(plan->chunk);
    portmem_plan_destroy(plan->summing);
    plan->chunk = plan->summing = NULL;
}

static int64_t aligned_workspace(const portmem_stream_plan *plan, const portmem_plan *chunk) {
    portmem_plan_info info = PORTMEM_PLAN_INFO();
    if (chunk)
        portmem_plan_get_info(chunk, &info);
    return pm_round_up((int64_t)info.workspace_bytes, plan->alignment_bytes);
}

/* Plans the chunks of the plan's cut, with at most `room` for their workspace. */
static portmem_status plan_chunks(portmem_stream_plan *plan, const draft *d,
                                  portmem_plan_options options, int64_t room) {
    uint64_t largest = plan->context->device->info.max_allocation_bytes;
    uint64_t limit = (uint64_t)room < largest ? (uint64_t)room : largest;
    limit -= limit % (uint64_t)plan->alignment_bytes;
    options.workspace_policy = PORTMEM_WORKSPACE_LIMIT;
    options.workspace_limit_bytes =
        limit < d->workspace_limit_bytes ? limit : d->workspace_limit_bytes;
    drop_chunk_plans(plan);
    PM_TRY(plan->problem.operation->plan(plan->context, d->desc, &plan->problem.nest, &plan->cut,
                                         &options, &plan->chunk, &plan->summing));
    plan->workspace_bytes =
        pm_max(aligned_workspace(plan, plan->chunk), aligned_workspace(plan, plan->summing));
    return PORTMEM_OK;
}

/* A first cut shows what workspace a chunk wants. If that does not fit beside it, a second cut
 * leaves room for it. */
static portmem_status cut_and_plan(portmem_stream_plan *plan, const draft *d, int64_t least_bytes) {
    const pm_nest *nest = &plan->problem.nest;
    int64_t budget = d->limits.budget_bytes;
    portmem_plan_options trial = d->options;
    trial.flags |= PORTMEM_PLAN_DESCRIBE_ONLY;
    trial.tile = NULL;
    plan->cut = pm_cut_choose(nest, &d->limits);
    portmem_status tried = plan_chunks(plan, d, trial, (budget - least_bytes) / WORKSPACE_SHARE);
    pm_stream_limits beside = d->limits;
    beside.budget_bytes -= tried == PORTMEM_OK ? plan->workspace_bytes : 0;
    if (pm_cut_device_bytes(nest, &plan->cut, &beside) > beside.budget_bytes)
        plan->cut = pm_cut_choose(nest, &beside);
    return plan_chunks(plan, d, d->options,
                       budget - pm_cut_device_bytes(nest, &plan->cut, &beside));
}

int64_t pm_stream_largest_box(const portmem_stream_plan *plan, bool is_upload) {
    int64_t largest = 0;
    for (int array = 0; array < PM_NEST_ARRAYS; array++) {
        bool counts =
            array == PM_NEST_OUTPUT ? !is_upload || plan->problem.addend.rank > 0 : is_upload;
        if (counts)
            largest =
                pm_max(largest, pm_cut_traffic(&plan->problem.nest, &plan->cut, array).box_bytes);
    }
    return largest;
}

static void describe(portmem_stream_plan *plan, const draft *d) {
    const pm_nest *nest = &plan->problem.nest;
    portmem_stream_info *info = &plan->info;
    info->chunks = (uint64_t)pm_cut_steps(nest, &plan->cut);
    info->device_bytes =
        (uint64_t)(pm_cut_device_bytes(nest, &plan->cut, &d->limits) + plan->workspace_bytes);
    info->staging_bytes = (uint64_t)(pm_conveyor_staging_bytes(pm_stream_largest_box(plan, true)) +
                                     pm_conveyor_staging_bytes(pm_stream_largest_box(plan, false)));
    info->multiply_adds = nest->multiply_adds;
    for (int array = 0; array < PM_NEST_ARRAYS; array++) {
        pm_traffic traffic = pm_cut_traffic(nest, &plan->cut, array);
        uint64_t *moved = array == PM_NEST_OUTPUT ? &info->download_bytes : &info->upload_bytes;
        *moved = (uint64_t)pm_saturating_add((int64_t)*moved,
                                             pm_saturating_mul(traffic.box_bytes, traffic.copies));
        info->is_overlapped |= traffic.buffers > 1;
    }
    plan->problem.operation->describe(d->desc, nest, &plan->cut, info->chunk_shape);
}

static portmem_status fit_budget(portmem_stream_plan *plan, draft *d, uint64_t budget_bytes) {
    portmem_context *context = plan->context;
    const pm_nest *nest = &plan->problem.nest;
    const portmem_device_info *device = &context->device->info;
    uint64_t own = pm_pool_budget(context->pool), usable = budget_bytes;
    if (budget_bytes == 0 || (budget_bytes > own && !(plan->flags & PORTMEM_PLAN_DESCRIBE_ONLY)))
        budget_bytes = own;
    if (budget_bytes <= own) {
        uint64_t capacity = pm_pool_capacity(context->pool);
        usable = budget_bytes < capacity ? budget_bytes : capacity;
    }
    d->limits = (pm_stream_limits){device, plan->alignment_bytes,
                                   usable < (uint64_t)PM_MAX_SPAN_BYTES ? (int64_t)usable
                                                                        : PM_MAX_SPAN_BYTES};
    pm_cut smallest = pm_cut_smallest(nest, &d->limits);
    int64_t least = pm_cut_device_bytes(nest, &smallest, &d->limits);
    if (least == INT64_MAX)
        return PM_FAIL(PORTMEM_ERROR_OUT_OF_MEMORY,
                       "even the smallest chunk of %s needs a buffer above %s, the largest "
                       "allocation of %s",
                       plan->problem.operation->name, PM_SIZE_TEXT(device->max_allocation_bytes),
                       device->name);
    uint64_t needed = pm_pool_budget_for(context->pool, (uint64_t)least);
    plan->info.smallest_budget_bytes = needed;
    if (least > d->limits.budget_bytes)
        return PM_FAIL(PORTMEM_ERROR_OUT_OF_MEMORY,
                       "a budget of %s is too small to stream %s: the smallest that works is %s "
                       "(%" PRIu64 " bytes)",
                       PM_SIZE_TEXT(budget_bytes), plan->problem.operation->name,
                       PM_SIZE_TEXT(needed), needed);
    return cut_and_plan(plan, d, least);
}

portmem_status pm_stream_plan_create(portmem_context *context, const pm_stream_problem *problem,
                                     const void *desc, const portmem_plan_options *options,
                                     uint64_t budget_bytes, portmem_stream_plan **plan) {
    PM_REQUIRE(context);
    draft d = {.desc = desc, .workspace_limit_bytes = context->workspace_limit_bytes};
    PM_TRY(PM_STRUCT_READ(&d.options, options));
    PM_TRY(pm_workspace_limit_apply(d.options.workspace_policy, d.options.workspace_limit_bytes,
                                    &d.workspace_limit_bytes));
    portmem_stream_plan *created = malloc(sizeof *created);
    if (!created)
        return PM_NO_HOST_MEMORY("a stream plan");
    *created = (portmem_stream_plan){
        .context = context,
        .problem = *problem,
        .flags = d.options.flags,
        .alignment_bytes = (int64_t)pm_pool_alignment(context->pool),
    };
    portmem_status status = fit_budget(created, &d, budget_bytes);
    if (status != PORTMEM_OK) {
        portmem_stream_plan_destroy(created);
        return status;
    }
    describe(created, &d);
    *plan = created;
    return PORTMEM_OK;
}

portmem_status pm_stream_plan_check(const portmem_stream_plan *plan,
                                    const pm_stream_operator *operation,
                                    const portmem_queue *queue) {
    PM_REQUIRE(plan);
    PM_REQUIRE(queue);
    if (plan->problem.operation != operation)
        return PM_INVALID("the plan is for %s, not for %s", plan->problem.operation->name,
                          operation->name);
    if (plan->flags & PORTMEM_PLAN_DESCRIBE_ONLY)
        return PM_INVALID("the plan was made with PORTMEM_PLAN_DESCRIBE_ONLY, so it cannot run");
    if (plan->context != queue->context)
        return PM_INVALID("the plan and the queue belong to different contexts");
    return PORTMEM_OK;
}

portmem_status portmem_stream_plan_get_info(const portmem_stream_plan *plan,
                                            portmem_stream_info *info) {
    PM_REQUIRE(plan);
    return PM_STRUCT_WRITE(info, &plan->info);
}

const portmem_plan *portmem_stream_plan_get_chunk(const portmem_stream_plan *plan) {
    return plan ? plan->chunk : NULL;
}

void portmem_stream_plan_destroy(portmem_stream_plan *plan) {
    if (plan)
        drop_chunk_plans(plan);
    free(plan);
}
