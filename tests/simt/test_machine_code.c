/* What NVRTC makes of the kernels that the planner picks for benchmarks/layers.csv, and for GEMMs.
 */
#include "tests/simt/machine_code.h"

#include <stdlib.h>

/* A large square with and without B transposed, and a shape for each other kernel. */
static void check_gemms(const portmem_device_info *device, portmem_dtype type, variant_set *seen) {
    static const int64_t shapes[][4] = {
        {4096, 4096, 4096, 1}, {16, 4096, 4096, 1}, {4096, 4096, 4096}, {1000, 999, 1001},
        {128, 128, 128},       {16, 4096, 4096},    {1, 4096, 4096},    {1024, 1024, 100000}};
    size_t count = by_scale(0, 0, 1) ? COUNT(shapes) : type == PORTMEM_DTYPE_F32 ? 7 : 2;
    for (size_t i = 0; i < count; i++) {
        const int64_t *shape = shapes[i];
        portmem_gemm_desc desc =
            PORTMEM_GEMM_DESC(.m = shape[0], .n = shape[1], .k = shape[2],
                              .transpose_b = (uint32_t)shape[3], PORTMEM_GEMM_TYPES(type));
        check_spills(plan_simt_gemm(&desc, device)->schedules, "a GEMM", device, seen);
    }
}

/* The first `most` layers. */
static void check_layers(const portmem_device_info *device, layer_pass pass, size_t most,
                         portmem_dtype type, portmem_layout layout, variant_set *seen) {
    named_layer layers[MAX_LAYERS];
    size_t count = read_layers(layers);
    for (size_t i = 0; i < count && i < most; i++) {
        portmem_conv_transpose_desc desc = in_type(layers[i].desc, type);
        desc.input_layout = desc.output_layout = layout;
        check_spills(plan_simt_pass(pass, &desc, device, DEFAULT_WORKSPACE_BYTES)->schedules,
                     layers[i].name, device, seen);
    }
}

static void check_everything(const portmem_device_info *device, variant_set *seen) {
    for (portmem_dtype type = PORTMEM_DTYPE_F32; type <= PORTMEM_DTYPE_BF16; type++) {
        check_gemms(device, type, seen);
        for (layer_pass pass = 0; pass < PASSES; pass++) {
            check_layers(device, pass, MAX_LAYERS, type, PORTMEM_LAYOUT_CHANNELS_FIRST, seen);
            check_layers(device, pass, MAX_LAYERS, type, PORTMEM_LAYOUT_CHANNELS_LAST, seen);
        }
    }
}

/* Compiles are slow, so below the large scale one card checks the gradients of every layer, another
 * the reference layer in f16, and the rest its gradients. The first checks channels-last too. */
static void check_registers(const char *device_name) {
    static variant_set seen;
    portmem_device_info device = builtin_device(device_name);
    check_gemms(&device, PORTMEM_DTYPE_F32, &seen);
    check_gemms(&device, PORTMEM_DTYPE_F64, &seen);
    for (layer_pass pass = 0; pass < PASSES; pass++) {
        size_t most = pass == FORWARD || strcmp(device_name, "h100") == 0 ? MAX_LAYERS : 1;
        check_layers(&device, pass, most, PORTMEM_DTYPE_F32, PORTMEM_LAYOUT_CHANNELS_FIRST, &seen);
        if (strcmp(device_name, "t4") == 0)
            check_layers(&device, pass, 1, PORTMEM_DTYPE_F16, PORTMEM_LAYOUT_CHANNELS_FIRST, &seen);
    }
    if (strcmp(device_name, "h100") == 0)
        check_layers(&device, FORWARD, MAX_LAYERS, PORTMEM_DTYPE_F32, PORTMEM_LAYOUT_CHANNELS_LAST,
                     &seen);
    if (by_scale(0, 0, 1))
        check_everything(&device, &seen);
    cr_log_info("%s: %zu kernels", device_name, seen.count);
}

#define SPILL_TEST(architecture, device_name)                                                      \
    Test(spills, architecture) {                                                                   \
        check_registers(device_name);                                                              \
    }
SPILL_TEST(sm_61, "gtx1080ti")
SPILL_TEST(sm_75, "t4")
SPILL_TEST(sm_80, "a100")
SPILL_TEST(sm_86, "rtx3090")
SPILL_TEST(sm_90, "h100")
SPILL_TEST(sm_120, "rtx5090")

static const char *const main_loop_devices[] = {"t4", "a100", "rtx3090", "h100", "rtx5090"};

static void check_main_loop(const portmem_device_info *device, const pm_schedule *best) {
    pm_cubin *cubin = compile_for(device, &best->steps[best->main_step].variant);
    instruction_counts loop = count_main_loop(cubin, " FFMA");
    cr_log_info("%s, %s: %d registers; %d FFMA and %d LDS in %d instructions", device->id,
                best->tile, cubin->registers, loop.multiply_adds, loop.shared_loads, loop.all);
    cr_assert_gt(loop.shared_loads, 0);
    cr_expect_geq(100 * loop.multiply_adds, 85 * loop.all, "%s", device->id);
    cr_expect_geq(loop.multiply_adds, 12 * loop.shared_loads, "%s", device->id);
    free(cubin);
}

Test(main_loop, of_the_reference_layer_is_nearly_all_multiply_adds) {
    named_layer layers[MAX_LAYERS];
    read_layers(layers);
    for (size_t i = 0; i < COUNT(main_loop_devices); i++) {
        portmem_device_info device = builtin_device(main_loop_devices[i]);
        check_main_loop(&device,
                        plan_simt(&layers[0].desc, &device, DEFAULT_WORKSPACE_BYTES)->schedules);
    }
}

/* Below the large scale, each on one card. */
Test(main_loop, of_the_reference_layers_gradients_are_nearly_all_multiply_adds) {
    named_layer layers[MAX_LAYERS];
    read_layers(layers);
    for (size_t i = 0; i < COUNT(main_loop_devices); i++) {
        portmem_device_info device = builtin_device(main_loop_devices[i]);
        for (layer_pass pass = INPUT_GRADIENT; pass < PASSES; pass++)
            if (by_scale(0, 0, 1) || i == (pass == INPUT_GRADIENT ? 3 : 2))
                check_main_loop(
                    &device, plan_simt_pass(pass, &layers[0].desc, &device, DEFAULT_WORKSPACE_BYTES)
                                 ->schedules);
    }
}

Test(main_loop, of_a_large_gemm_is_nearly_all_multiply_adds) {
    for (size_t i = 0; i < COUNT(main_loop_devices); i++) {
        portmem_device_info device = builtin_device(main_loop_devices[i]);
        portmem_gemm_desc desc =
            PORTMEM_GEMM_DESC(.m = 4096, .n = 4096, .k = 4096, .transpose_b = i % 2);
        check_main_loop(&device, plan_simt_gemm(&desc, &device)->schedules);
    }
}
