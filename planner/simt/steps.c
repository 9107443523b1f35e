#include "planner/simt/steps.h"

#include "base/arithmetic.h"
#include "kernels/simt/catalogue.h"
#include "planner/conv_transpose.h"
#include "planner/occupancy.h"
#include "planner/simt/cost.h"

/* A 16-bit result hides more error in its own rounding. */
#define LONGEST_F32_CHAIN 4096
#define LONGEST_HALF_CHAIN 16384

#define MAX_SLICES 1024
#define HELPER_BLOCKS_PER_SM 16

/* Stand-ins for the figures that an OpenCL driver does not tell. */
#define USUAL_REGISTERS_PER_SM 65536
#define USUAL_BLOCKS_PER_SM 16

int64_t pm_simt_longest_chain(portmem_dtype type) {
    if (type == PORTMEM_DTYPE_F64)
        return INT64_MAX;
    return pm_dtype_is_half(type) ? LONGEST_HALF_CHAIN : LONGEST_F32_CHAIN;
}

simt_divisor pm_simt_divisor(int64_t value) {
    int32_t shift = 31;
    while (((int64_t)1 << (shift - 31)) < value)
        shift++;
    return (simt_divisor){(i32)value, (u32)pm_ceil_div((int64_t)1 << shift, value), shift};
}

static int32_t count_blocks_per_sm(const pm_simt_block *block, const portmem_device_info *device) {
    pm_block_needs needs = {(uint32_t)block->threads, (uint32_t)block->registers, 1,
                            block->shared_bytes};
    pm_occupancy occupancy;
    if (pm_occupancy_find(device, &needs, &occupancy) && occupancy.blocks_per_sm > 0)
        return (int32_t)occupancy.blocks_per_sm;
    int64_t shared =
        pm_max((int64_t)device->shared_bytes_per_sm, (int64_t)device->shared_bytes_per_block);
    int64_t blocks = pm_min(USUAL_REGISTERS_PER_SM / (block->threads * block->registers),
                            shared / pm_max(1, block->shared_bytes));
    return (int32_t)pm_max(1, pm_min(blocks, USUAL_BLOCKS_PER_SM));
}

bool pm_simt_block_fit(pm_simt_block *block, const portmem_device_info *device) {
    block->blocks_per_sm = count_blocks_per_sm(block, device);
    return (uint32_t)block->threads <= device->max_threads_per_block &&
           block->shared_bytes <= device->shared_bytes_per_block;
}

double pm_simt_block_apply(const pm_simt_block *block, const portmem_device_info *device,
                           pm_step *step) {
    pm_step_define(step, "THREADS", block->threads);
    pm_step_define(step, "MIN_BLOCKS", block->blocks_per_sm);
    step->shared_bytes = block->shared_bytes;
    pm_block_needs needs = {
        (uint32_t)block->threads,
        pm_register_cap(device, (uint32_t)block->threads, (uint32_t)block->blocks_per_sm), 1,
        block->shared_bytes};
    /* Only CUDA has launch bounds. */
    if (device->backend != PORTMEM_BACKEND_CUDA || needs.registers == 0)
        return -1;
    step->register_cap = (int32_t)needs.registers;
    pm_occupancy occupancy;
    return pm_occupancy_find(device, &needs, &occupancy) ? occupancy.fraction : -1;
}

void pm_simt_define_type(pm_step *step, portmem_dtype type, bool is_sliced) {
    pm_step_define(step, "STORAGE", type);
    if (is_sliced && pm_dtype_is_half(type))
        pm_step_define(step, "STORES_SUMS", 1);
}

uint64_t pm_simt_packed_bytes(const simt_pack *pack, portmem_dtype type) {
    int64_t elements = pack->groups.value * pack->taps * pack->in_channels.value * pack->pitch;
    return (uint64_t)pm_round_up(elements * pm_dtype_bytes(type),
                                 PORTMEM_WORKSPACE_ALIGNMENT_BYTES);
}

void pm_simt_add_packing(pm_schedule *schedule, const simt_pack *pack, portmem_dtype type,
                         bool is_prepared, const portmem_device_info *device) {
    uint64_t bytes = pm_simt_packed_bytes(pack, type);
    double cost = pm_simt_transfer_cost(2 * (double)bytes, device);
    pm_step *step = is_prepared ? &schedule->prepare : &schedule->steps[schedule->step_count++];
    pm_step_init(step, &pm_simt_pack_weights, pack, SIMT_PACK_THREADS,
                 pm_ceil_div(pack->taps, SIMT_PACK_SIDE) * pack->groups.value *
                     pack->in_channels.value * pack->channel_squares.value);
    pm_simt_define_type(step, type, false);
    step->shared_bytes = SIMT_PACK_SIDE * (SIMT_PACK_SIDE + 1) * (uint32_t)pm_dtype_sum_bytes(type);
    step->operands[0].slot = is_prepared ? PM_SLOT_CONV_PLAIN_WEIGHT : PM_SLOT_CONV_WEIGHT;
    step->operands[1].slot = is_prepared ? PM_SLOT_CONV_WEIGHT : PM_SLOT_WORKSPACE;
    pm_simt_cut_launches(step, cost, HELPER_BLOCKS_PER_SM, device);
    if (is_prepared) {
        schedule->prepared_weight_bytes = bytes;
    } else {
        schedule->workspace_bytes = bytes;
        schedule->cost += cost;
    }
}

static int64_t slice_stride(pm_simt_output output) {
    return pm_round_up(output.elements, 4);
}

/* The reduction's indices have 32 bits. */
int64_t pm_simt_most_slices(pm_simt_output output, uint64_t workspace_bytes) {
    if (output.elements == 0)
        return 1;
    int64_t sums = (int64_t)(workspace_bytes / (uint64_t)pm_dtype_sum_bytes(output.type));
    return pm_max(1, pm_min(MAX_SLICES, pm_min(sums, INT32_MAX) / slice_stride(output)));
}

uint64_t pm_simt_slices_bytes(pm_simt_output output, int64_t slices) {
    if (slices == 1)
        return 0;
    return (uint64_t)(slices * slice_stride(output) * pm_dtype_sum_bytes(output.type));
}

double pm_simt_reduce_cost(pm_simt_output output, int64_t slices,
                           const portmem_device_info *device) {
    if (slices == 1)
        return 0;
    return pm_simt_transfer_cost((double)pm_simt_slices_bytes(output, slices + 1), device) +
           (double)(pm_ceil_div(slices, SIMT_REDUCE_LOADS) - 1) * PM_SIMT_LOAD_LATENCY;
}

simt_reduce pm_simt_reduce_packed(pm_simt_output output, int64_t slices) {
    simt_reduce reduce = {.output_strides = {1},
                          .channel_dimension = 1,
                          .elements = (i32)output.elements,
                          .slice_stride = (i32)slice_stride(output),
                          .slices = (i32)slices};
    for (int i = 0; i < SIMT_TENSOR_RANK; i++)
        reduce.sizes[i] = pm_simt_divisor(i == 0 ? output.elements : 1);
    return reduce;
}

simt_reduce pm_simt_lay_out_slices(pm_simt_output output, int64_t slices, conv_geometry *sliced) {
    conv_axis *axes = sliced->axes;
    struct {
        i64 *stride;
        int64_t size;
    } dimensions[SIMT_TENSOR_RANK] = {
        {&sliced->output_channel_stride, sliced->groups * sliced->out_channels},
        {&axes[AXIS_W].output_stride, axes[AXIS_W].output},
        {&axes[AXIS_H].output_stride, axes[AXIS_H].output},
        {&axes[AXIS_D].output_stride, axes[AXIS_D].output},
        {&sliced->output_batch_stride, sliced->batch},
    };
    static const int orders[2][SIMT_TENSOR_RANK] = {{1, 2, 3, 0, 4}, {0, 1, 2, 3, 4}};
    bool writes_channels = pm_simt_writes_channels(sliced);
    simt_reduce reduce = pm_simt_reduce_packed(output, slices);
    reduce.channel_dimension = writes_channels ? 0 : AXES;
    reduce.relu = sliced->relu;
    int64_t stride = 1;
    for (int i = 0; i < SIMT_TENSOR_RANK; i++) {
        int dimension = orders[writes_channels][i];
        reduce.output_strides[i] = *dimensions[dimension].stride;
        reduce.sizes[i] = pm_simt_divisor(dimensions[dimension].size);
        *dimensions[dimension].stride = stride;
        stride *= reduce.sizes[i].value;
    }
    sliced->relu = 0;
    return reduce;
}

void pm_simt_add_reduce_step(pm_schedule *schedule, const simt_reduce *reduce, portmem_dtype type,
                             uint32_t bias_slot, uint32_t output_slot,
                             const portmem_device_info *device) {
    const pm_step *sliced = &schedule->steps[schedule->step_count - 1];
    pm_step *step = &schedule->steps[schedule->step_count++];
    pm_step_init(step, &pm_simt_reduce_slices, reduce, SIMT_REDUCE_THREADS,
                 pm_ceil_div(reduce->elements, SIMT_REDUCE_THREADS));
    pm_simt_define_type(step, type, false);
    step->needed_slot = sliced->needed_slot;
    step->operands[0] = sliced->operands[sliced->variant.program->operand_count - 1];
    step->operands[1].slot = bias_slot;
    step->operands[2].slot = output_slot;
    pm_simt_output output = {reduce->elements, type};
    double cost = pm_simt_reduce_cost(output, reduce->slices, device);
    pm_simt_cut_launches(step, cost, HELPER_BLOCKS_PER_SM, device);
    schedule->cost += cost;
    uint64_t end = step->operands[0].offset_bytes + pm_simt_slices_bytes(output, reduce->slices);
    if (end > schedule->workspace_bytes)
        schedule->workspace_bytes = end;
}

pm_simt_output pm_simt_conv_output(const conv_geometry *geometry, portmem_dtype type) {
    pm_simt_output output = {geometry->batch * geometry->groups * geometry->out_channels, type};
    for (int a = 0; a < AXES; a++)
        output.elements *= geometry->axes[a].output;
    return output;
}

bool pm_simt_writes_channels(const conv_geometry *geometry) {
    return geometry->output_channel_stride == 1 && geometry->axes[AXIS_W].output_stride != 1;
}
