/* The cpu engine's kernels, and the microkernels that they can be compiled with. */
#ifndef PM_KERNELS_CPU_CATALOGUE_H
#define PM_KERNELS_CPU_CATALOGUE_H

#include "base/dtype.h"
#include "kernels/cpu/conv_transpose_parameters.h"
#include "kernels/kernel.h"

#include <stdbool.h>

extern const pm_program pm_cpu_conv_transpose, pm_cpu_conv_transpose_pack,
    pm_cpu_conv_transpose_depthwise, pm_cpu_winograd, pm_cpu_winograd_pack, pm_cpu_conv,
    pm_cpu_conv_prepare, pm_cpu_bias_gradient, pm_cpu_gemm_pack, pm_cpu_gemm_blocks,
    pm_cpu_gemm_vector, pm_cpu_elementwise, pm_cpu_reduction, pm_cpu_unstaged, pm_cpu_pointwise;

/* The most that microkernel.h unrolls along the width. */
#define PM_CPU_MAX_FOLD_TAPS 16
#define PM_CPU_MAX_FOLD_PHASES 8
#define PM_CPU_MAX_FOLD_HALO 64

/* A slot has its own address, and x86 has few registers for those. */
#define PM_CPU_MAX_BLOCK_SLOTS 8

/* As in microkernel.h. */
typedef struct pm_cpu_block {
    int32_t lanes;
    portmem_dtype type;
    bool along_channels;
    bool is_folded;
    bool spans_phases; /* as in conv_transpose_parameters.h */
    int32_t slots;
    int32_t channels;
    int32_t fold_taps;
    int32_t fold_phases;
} pm_cpu_block;

/* The vector width to use on a device of this native one: 4, 8 or 16. */
int32_t pm_cpu_lanes(uint32_t native_width);

/* The vector registers that a CPU of this width has. */
int32_t pm_cpu_registers(int32_t lanes);

static inline int64_t pm_cpu_real_bytes(const pm_cpu_block *block) {
    return pm_dtype_acc_bytes(block->type);
}

/* The CPU's width, which counts floats whatever the block's type. */
static inline int32_t pm_cpu_width(const pm_cpu_block *block) {
    return block->lanes * pm_dtype_acc_bytes(block->type) / (int32_t)sizeof(float);
}

/* The most slots whose accumulators fit the registers beside the operands. 0 if not even one does.
 */
int32_t pm_cpu_fit_slots(const pm_cpu_block *block);

static inline int32_t pm_cpu_slot_positions(const pm_cpu_block *block) {
    return block->along_channels ? 1 : block->lanes;
}

static inline int32_t pm_cpu_panel_channels(const pm_cpu_block *block) {
    return block->channels * (block->along_channels ? block->lanes : 1);
}

static inline int32_t pm_cpu_block_vectors(const pm_cpu_block *block) {
    return block->slots * block->channels * block->fold_phases;
}

#endif
