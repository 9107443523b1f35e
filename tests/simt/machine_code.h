/* Compiles kernels with the real NVRTC, and reads what it made of them. */
#ifndef PM_TESTS_SIMT_MACHINE_CODE_H
#define PM_TESTS_SIMT_MACHINE_CODE_H

#include "backends/cuda/compiler.h"
#include "tests/simt/problems.h"

/* The caller frees it. */
pm_cubin *compile_for(const portmem_device_info *device, const pm_kernel_variant *variant);

/* Expects no spill and no stack frame in the schedule's kernels, but for those already seen. */
void check_spills(const pm_schedule *best, const char *name, const portmem_device_info *device,
                  variant_set *seen);

typedef struct instruction_counts {
    int all, multiply_adds, shared_loads, matrix_loads, async_copies;
} instruction_counts;

/* `multiply_add` is the instruction that the loop is for, such as " FFMA". */
instruction_counts count_main_loop(const pm_cubin *cubin, const char *multiply_add);

#endif
