#include "kernels/cpu/catalogue.h"

#include "kernels/cpu/depthwise_parameters.h"

extern const char pm_source_cpu_conv_transpose[];
extern const char pm_source_cpu_conv_pack[];

_Static_assert(sizeof(cpu_winograd_parameters) <= PM_MAX_PARAMETER_BYTES, "parameters fit a step");

const pm_program pm_cpu_conv_transpose_program = {
    .entry = "cpu_conv_transpose",
    .source = pm_source_cpu_conv_transpose,
    .operand_count = 4,
    .parameter_bytes = sizeof(cpu_conv_parameters),
};

const pm_program pm_cpu_conv_pack_program = {
    .entry = "cpu_conv_pack",
    .source = pm_source_cpu_conv_pack,
    .operand_count = 2,
    .parameter_bytes = sizeof(cpu_conv_parameters),
};

extern const char pm_source_cpu_winograd[], pm_source_cpu_winograd_pack[],
    pm_source_cpu_conv_depthwise[];

const pm_program pm_cpu_conv_depthwise_program = {
    "cpu_conv_depthwise", pm_source_cpu_conv_depthwise, 4, sizeof(cpu_depthwise_parameters)};
const pm_program pm_cpu_winograd_program = {"cpu_winograd", pm_source_cpu_winograd, 4,
                                            sizeof(cpu_winograd_parameters)};
const pm_program pm_cpu_winograd_pack_program = {"cpu_winograd_pack", pm_source_cpu_winograd_pack,
                                                 2, sizeof(cpu_winograd_parameters)};

int32_t pm_cpu_lanes(uint32_t native_width) {
    return native_width >= 16 ? 16 : native_width >= 8 ? 8 : 4;
}

/* AVX-512 has 32. SSE and AVX have 16; NEON has more, but OpenCL does not tell it from SSE. */
int32_t pm_cpu_registers(int32_t lanes) {
    return lanes == 16 ? 32 : 16;
}

int32_t pm_cpu_fit_slots(const pm_cpu_block *block) {
    int32_t columns = block->channels * block->fold_phases;
    int32_t slots = PM_CPU_MAX_BLOCK_SLOTS;
    /* One operand's values stay in registers while the other's pass through one. */
    while (slots > 0 && slots * columns + (slots < columns ? slots : columns) + 1 >
                            pm_cpu_registers(pm_cpu_width(block)))
        slots--;
    return slots;
}
