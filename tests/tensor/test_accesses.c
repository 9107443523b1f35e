/* How the kernels touch memory at full size, as the test-only CUDA driver counts it. */
#include "tests/cuda_driver/control.h"
#include "tests/tensor/problems.h"

#include <portmem/gradients.h>

#define OPERAND_BYTES ((uint64_t)2100 << 20)

TestSuite(tensor_accesses, .fini = close_test_context);

static const portmem_plan_options options = {.struct_size = sizeof options,
                                             .engine = PORTMEM_ENGINE_TENSOR,
                                             .math = PORTMEM_MATH_ALLOW_TF32};

/* The driver's memory is sparse. */
static portmem_operand allocate(void) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(test_queue(), OPERAND_BYTES, "test", &operand.buffer));
    return operand;
}

typedef struct traffic {
    double sectors, excess;
} traffic;

static double sector_use(traffic counted) {
    return 1 - counted.excess / counted.sectors;
}

/* Ends the counting. The bounds are on the used share of the sectors that are touched.
 * Every store of outputs must have `store_bytes`. */
static void check_sites(const char *name, double least_load_use, double least_store_use,
                        uint32_t store_bytes) {
    assert_ok(portmem_queue_finish(test_queue()));
    const cuda_test_site *sites;
    size_t count = cuda_test_stop_counting(&sites);
    uint64_t fragment_reads = 0, stage_writes = 0;
    traffic loads = {0}, stores = {0};
    for (const cuda_test_site *site = sites; site < sites + count; site++) {
        bool is_staging = strstr(site->where, "operand_tile.h");
        if (is_staging && site->is_shared) {
            cr_expect_eq(site->bank_conflicts, 0, "%s: %s", name, site->where);
            *(site->is_store ? &stage_writes : &fragment_reads) += site->requests;
        } else if (is_staging || (site->is_store && strstr(site->where, "store_outputs"))) {
            traffic *counted = is_staging ? &loads : &stores;
            cr_expect(is_staging || site->bytes == store_bytes, "%s stores %u bytes", name,
                      site->bytes);
            counted->sectors += (double)site->sectors;
            counted->excess += (double)site->excess_sectors;
        }
    }
    cr_log_info("%s: %lu reads of fragments; sectors are used to %.2f in loads, %.2f in stores",
                name, fragment_reads, sector_use(loads), sector_use(stores));
    cr_expect(fragment_reads > 0 && stage_writes > 0, "%s", name);
    cr_expect_geq(sector_use(loads), least_load_use, "%s", name);
    cr_expect_geq(sector_use(stores), least_store_use, "%s", name);
}

static portmem_conv_transpose_desc find_layer(const char *name, portmem_dtype type,
                                              portmem_layout layout) {
    named_layer layers[MAX_LAYERS];
    size_t count = read_layers(layers), i = 0;
    while (strcmp(layers[i].name, name) != 0)
        cr_assert_lt(++i, count);
    return in_form(layers[i].desc, type, layout);
}

static void run_layer(const char *name, portmem_dtype type, portmem_layout layout) {
    portmem_conv_transpose_desc desc = find_layer(name, type, layout);
    cuda_test_start_counting(1);
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options,
                                     &PORTMEM_CONV_TRANSPOSE_ARGS(.input = allocate(),
                                                                  .weight = allocate(),
                                                                  .output = allocate())));
}

/* A run of 32 bytes that starts anywhere touches two sectors, and where a row ends it is shorter.
 */
Test(tensor_accesses, of_the_reference_layer) {
    run_layer("reference", PORTMEM_DTYPE_BF16, PORTMEM_LAYOUT_CHANNELS_FIRST);
    check_sites("reference, bf16", 0.8, 0.85, 16);
}

Test(tensor_accesses, of_the_reference_layer_channels_last_in_tf32) {
    run_layer("reference", PORTMEM_DTYPE_F32, PORTMEM_LAYOUT_CHANNELS_LAST);
    check_sites("reference, TF32, channels-last", 1, 1, 16);
}

Test(tensor_accesses, of_a_layer_that_memory_bounds) {
    run_layer("nnunet-top", PORTMEM_DTYPE_BF16, PORTMEM_LAYOUT_CHANNELS_FIRST);
    check_sites("nnunet-top, bf16", 1, 1, 4);
}

Test(tensor_accesses, of_a_layer_whose_channels_are_half_a_sector) {
    run_layer("mvsnet-conv11", PORTMEM_DTYPE_BF16, PORTMEM_LAYOUT_CHANNELS_LAST);
    check_sites("mvsnet-conv11, bf16, channels-last", 1, 1, 8);
}

Test(tensor_accesses, of_layers_whose_runs_two_threads_share) {
    run_layer("reference", PORTMEM_DTYPE_F32, PORTMEM_LAYOUT_CHANNELS_FIRST);
    check_sites("reference, TF32", 0.8, 1, 16);
    run_layer("mvsnet-conv11", PORTMEM_DTYPE_F32, PORTMEM_LAYOUT_CHANNELS_FIRST);
    check_sites("mvsnet-conv11, TF32", 0.8, 1, 16);
}

Test(tensor_accesses, of_a_weight_gradient) {
    portmem_conv_transpose_desc desc =
        find_layer("psmnet-conv6", PORTMEM_DTYPE_BF16, PORTMEM_LAYOUT_CHANNELS_FIRST);
    cuda_test_start_counting(1);
    assert_ok(portmem_conv_transpose_gradients(
        test_queue(), &desc, &options,
        &PORTMEM_CONV_TRANSPOSE_GRADIENTS_ARGS(.input = allocate(), .output_gradient = allocate(),
                                               .weight_gradient = allocate())));
    check_sites("psmnet-conv6, weight gradient", 0.5, 0, 2);
}

Test(tensor_accesses, of_a_gemm_in_tf32) {
    portmem_gemm_desc desc = PORTMEM_GEMM_DESC(.m = 4096, .n = 4096, .k = 512, .transpose_a = 1);
    cuda_test_start_counting(1);
    assert_ok(portmem_gemm(test_queue(), &desc, &options, 1, 0,
                           &PORTMEM_GEMM_ARGS(.a = allocate(), .b = allocate(), .d = allocate())));
    check_sites("a GEMM, TF32", 1, 1, 8);
}
