/* How the kernels touch memory, as the test-only CUDA driver counts it. */
#include "tests/cuda_driver/control.h"
#include "tests/simt/problems.h"

#define COUNTED_BLOCKS 2

TestSuite(simt_accesses, .fini = close_test_context);

static portmem_operand allocate(uint64_t bytes) {
    portmem_operand operand = {0};
    assert_ok(portmem_buffer_allocate(test_queue(), bytes, "test", &operand.buffer));
    return operand;
}

/* Ends the counting. `store` is the function that writes the output. */
static void check_sites(const char *store) {
    assert_ok(portmem_queue_finish(test_queue()));

    const cuda_test_site *sites;
    size_t count = cuda_test_stop_counting(&sites);
    uint64_t fragment_reads = 0, output_stores = 0;
    for (const cuda_test_site *site = sites; site < sites + count; site++) {
        cr_expect_eq(site->bank_conflicts, 0, "%s", site->where);
        if (strstr(site->where, "multiply_stage")) {
            cr_expect_eq(site->bytes, 16, "%s", site->where);
            fragment_reads += site->requests;
        } else if (site->is_store && strstr(site->where, store)) {
            cr_expect(site->bytes == 16 && site->excess_sectors == 0, "%s", site->where);
            output_stores += site->requests;
        }
    }
    cr_log_info("%lu reads of fragments, %lu stores", fragment_reads, output_stores);
    cr_expect(fragment_reads > 0 && output_stores > 0);
}

Test(simt_accesses, the_reference_layer_meets_no_bank_twice_and_stores_whole_sectors) {
    named_layer layers[MAX_LAYERS];
    read_layers(layers);
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    assert_ok(portmem_conv_transpose_get_sizes(&layers[0].desc, &sizes));
    portmem_conv_transpose_args args = PORTMEM_CONV_TRANSPOSE_ARGS();
    args.input = allocate(sizes.input_bytes);
    args.weight = allocate(sizes.weight_bytes);
    args.bias = allocate(sizes.bias_bytes);
    args.output = allocate(sizes.output_bytes);
    cuda_test_start_counting(COUNTED_BLOCKS);
    assert_ok(portmem_conv_transpose(test_queue(), &layers[0].desc, NULL, &args));
    check_sites("store_block");
}

Test(simt_accesses, so_does_a_large_product) {
    portmem_gemm_desc desc = PORTMEM_GEMM_DESC(.m = 4096, .n = 4096, .k = 4096);
    uint64_t bytes = 4096 * 4096 * sizeof(float);
    portmem_gemm_args args =
        PORTMEM_GEMM_ARGS(.a = allocate(bytes), .b = allocate(bytes), .d = allocate(bytes));
    cuda_test_start_counting(1);
    assert_ok(portmem_gemm(test_queue(), &desc,
                           &PORTMEM_PLAN_OPTIONS(.engine = PORTMEM_ENGINE_SIMT), 1, 0, &args));
    check_sites("store_quads");
}
