/* What the steps of all simt convolutions have in common: the resources of a block, the packing of
 * weights before the main step, and the adding of slices after it. */
#ifndef PM_PLANNER_SIMT_STEPS_H
#define PM_PLANNER_SIMT_STEPS_H

#include "base/dtype.h"
#include "kernels/simt/parameters.h"
#include "planner/schedule.h"

#define PM_SIMT_MAX_REGISTERS 255

/* A sum that is too long for one chain goes in blocks of this many terms. */
#define PM_SIMT_TERMS_PER_SUM 1024

/* Above this, a kernel needs a second set of sums, or memory to keep them in. */
int64_t pm_simt_longest_chain(portmem_dtype type);

/* `value` is from 1 to 2^31 - 1. */
simt_divisor pm_simt_divisor(int64_t value);

typedef struct pm_simt_block {
    int32_t threads;
    int32_t registers; /* that it needs, which some devices lack */
    uint32_t shared_bytes;
    int32_t blocks_per_sm;
} pm_simt_block;

/* Sets `blocks_per_sm`, and tells whether the device can launch the block. */
bool pm_simt_block_fit(pm_simt_block *block, const portmem_device_info *device);

/* Gives a step the block's constants and resources. Returns its occupancy, or -1. */
double pm_simt_block_apply(const pm_simt_block *block, const portmem_device_info *device,
                           pm_step *step);

/* Says what the step reads, and whether it writes the unrounded sums of a slice. */
void pm_simt_define_type(pm_step *step, portmem_dtype type, bool is_sliced);

uint64_t pm_simt_packed_bytes(const simt_pack *pack, portmem_dtype type);

/* If the weights are prepared, makes the schedule's `prepare` step. Otherwise adds a first step,
 * which packs them into the start of the workspace. */
void pm_simt_add_packing(pm_schedule *schedule, const simt_pack *pack, portmem_dtype type,
                         bool is_prepared, const portmem_device_info *device);

/* An output whose sums may be sliced. */
typedef struct pm_simt_output {
    int64_t elements;
    portmem_dtype type;
} pm_simt_output;

/* At least 1, which takes no workspace. */
int64_t pm_simt_most_slices(pm_simt_output output, uint64_t workspace_bytes);
uint64_t pm_simt_slices_bytes(pm_simt_output output, int64_t slices);
double pm_simt_reduce_cost(pm_simt_output output, int64_t slices,
                           const portmem_device_info *device);

/* Describes the reduction into a packed output with no bias. */
simt_reduce pm_simt_reduce_packed(pm_simt_output output, int64_t slices);

/* Turns `sliced` to write packed tensors in its output's order, and describes their reduction. */
simt_reduce pm_simt_lay_out_slices(pm_simt_output output, int64_t slices, conv_geometry *sliced);

/* Adds a step that reads the slices which the step before it wrote, as its last operand. */
void pm_simt_add_reduce_step(pm_schedule *schedule, const simt_reduce *reduce, portmem_dtype type,
                             uint32_t bias_slot, uint32_t output_slot,
                             const portmem_device_info *device);

/* Of a convolution, transposed or not. */
pm_simt_output pm_simt_conv_output(const conv_geometry *geometry, portmem_dtype type);

/* Whether the output's channels, and not its rows, are contiguous. */
bool pm_simt_writes_channels(const conv_geometry *geometry);

#endif
