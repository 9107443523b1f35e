#include "planner/problem/split_k.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "kernels/common/catalogue.h"
#include "planner/problem/conv.h"

/* PoCL compiles a kernel again for more threads than 65,535, which would be inside a run. */
#define MAX_CPU_BLOCKS (65000 / SPLIT_K_THREADS)
#define MAX_BLOCKS 65535
#define QUAD_ALIGNMENT_BYTES 16

pm_split_output pm_conv_output(const conv_geometry *geometry, portmem_dtype type) {
    pm_split_output output = {geometry->batch * geometry->groups * geometry->out_channels, type};
    for (int a = 0; a < AXES; a++)
        output.elements *= geometry->axes[a].output;
    return output;
}

int64_t pm_split_k_stride(pm_split_output output) {
    return pm_round_up(output.elements, PORTMEM_WORKSPACE_ALIGNMENT_BYTES / sizeof(float));
}

/* Kernels number the partial sums in 32 bits. */
int64_t pm_split_k_most(pm_split_output output, uint64_t workspace_bytes) {
    if (output.elements == 0)
        return 1;
    int64_t sums = (int64_t)(workspace_bytes / (uint64_t)pm_dtype_acc_bytes(output.type));
    return pm_max(1, pm_min(PM_MAX_SPLITS, pm_min(sums, INT32_MAX) / pm_split_k_stride(output)));
}

uint64_t pm_split_k_bytes(pm_split_output output, int64_t splits) {
    if (splits == 1)
        return 0;
    return (uint64_t)(splits * pm_split_k_stride(output) * pm_dtype_acc_bytes(output.type));
}

split_k_parameters pm_split_k_packed(pm_split_output output, int64_t splits) {
    return (split_k_parameters){.epilogue =
                                    pm_epilogue(output.type, PORTMEM_ACTIVATION_NONE, 0, false),
                                .dimensions = {{output.elements, .partial_stride = 1,
                                                .residual_stride = 1, .output_stride = 1}},
                                .elements = output.elements,
                                .split_stride = pm_split_k_stride(output),
                                .splits = splits};
}

split_k_parameters pm_split_k_of_conv(conv_geometry *conv, portmem_dtype type, int64_t splits) {
    struct {
        i64 *stride;
        int64_t size;
    } dimensions[SPLIT_K_RANK] = {
        {&conv->output_channel_stride, conv->groups * conv->out_channels},
        {&conv->axes[AXIS_W].output_stride, conv->axes[AXIS_W].output},
        {&conv->axes[AXIS_H].output_stride, conv->axes[AXIS_H].output},
        {&conv->axes[AXIS_D].output_stride, conv->axes[AXIS_D].output},
        {&conv->output_batch_stride, conv->batch},
    };
    static const int orders[2][SPLIT_K_RANK] = {{1, 2, 3, 0, 4}, {0, 1, 2, 3, 4}};
    const int *order = orders[pm_conv_writes_channels(conv)];
    split_k_parameters reduction = pm_split_k_packed(pm_conv_output(conv, type), splits);
    reduction.epilogue = conv->epilogue;
    int64_t packed = 1;
    for (int i = 0; i < SPLIT_K_RANK; i++) {
        i64 *stride = dimensions[order[i]].stride;
        reduction.dimensions[i] = (split_k_dimension){
            dimensions[order[i]].size, packed, order[i] == 0, *stride, .output_stride = *stride};
        *stride = packed;
        packed *= dimensions[order[i]].size;
    }
    return reduction;
}

static bool follows(const split_k_dimension *outer, const split_k_dimension *inner) {
    return outer->partial_stride == inner->size * inner->partial_stride &&
           outer->bias_stride == inner->size * inner->bias_stride &&
           outer->residual_stride == inner->size * inner->residual_stride &&
           outer->output_stride == inner->size * inner->output_stride;
}

/* Finding its place takes a thread longer than adding its splits, so it takes a quad if it can. */
static void try_quads(split_k_parameters *reduction) {
    split_k_dimension *row = reduction->dimensions;
    int64_t outer = reduction->split_stride;
    bool is_joined = true;
    for (split_k_dimension *d = row + 1; d < row + SPLIT_K_RANK; d++) {
        is_joined = is_joined && (d->size <= 1 || follows(d, row));
        if (is_joined) {
            row->size *= pm_max(1, d->size);
            d->size = 1;
        }
        outer |= d->size > 1 ? d->partial_stride : 0;
    }
    if (row->partial_stride != 1 || row->output_stride != 1 || (row->size | outer) % 4 != 0)
        return;
    reduction->own = *row;
    reduction->own.size = 4;
    *row = (split_k_dimension){row->size / 4, 4, 4 * row->bias_stride, 4 * row->residual_stride,
                               .output_stride = 4};
}

pm_step *pm_split_k_add_step(pm_schedule *schedule, split_k_parameters reduction,
                             portmem_dtype type, pm_step_operand partials, uint32_t slot) {
    bool is_wide = reduction.elements > INT32_MAX;
    reduction.own = (split_k_dimension){.size = 1};
    if (partials.slot == PM_SLOT_WORKSPACE && partials.offset_bytes % QUAD_ALIGNMENT_BYTES == 0)
        try_quads(&reduction);
    for (int i = 0; i < SPLIT_K_RANK; i++) {
        split_k_dimension *dimension = &reduction.dimensions[i];
        dimension->size = pm_max(1, dimension->size);
        dimension->divisor = pm_fast_divisor(is_wide ? 1 : dimension->size);
    }
    pm_step *step = &schedule->steps[schedule->step_count++];
    pm_step_init(step, &pm_split_k_reduce, &reduction, SPLIT_K_THREADS,
                 pm_ceil_div(reduction.elements / reduction.own.size, SPLIT_K_THREADS));
    pm_step_set_output(step, 1, slot, type, type);
    pm_step_define(step, "WIDE_INDICES", is_wide);
    pm_step_define(step, "READS_ELEMENTS",
                   partials.slot == PM_SLOT_OUTPUT && pm_dtype_is_half(type));
    step->operands[0] = partials;
    step->blocks_per_launch = schedule->engine == PORTMEM_ENGINE_CPU ? MAX_CPU_BLOCKS : MAX_BLOCKS;
    uint64_t end = partials.offset_bytes +
                   pm_split_k_bytes((pm_split_output){reduction.elements, type}, reduction.splits);
    if (end > schedule->workspace_bytes)
        schedule->workspace_bytes = end;
    return step;
}
