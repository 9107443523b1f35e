/* The cpu engine's kernels that use AVX-512's bf16 dot product. A processor without it traps at the
 * instruction, and a handler computes it. So the same machine code is tested on any with AVX. */
#ifdef __x86_64__
#include "tests/opencl/pose.h"
#include "tests/support/gemm_trial.h"
#include "tests/support/gradient_trial.h"

#include <cpuid.h>
#include <math.h>
#include <signal.h>
#include <ucontext.h>

#define EVEX_PREFIX 0x62
#define DOT_OPCODE 0x52
#define INSTRUCTION_BYTES 6 /* with all operands in registers */
#define QUAD 4

/* Where XSAVE keeps the registers, and its bits for the parts that are not all zeros. */
#define XMM_OFFSET 160
#define IN_USE_OFFSET 512
enum {
    PART_XMM = 1,
    PART_YMM_HIGH = 2,
    PART_ZMM_FROM_16 = 7
};
static unsigned part_offsets[PART_ZMM_FROM_16 + 1] = {[PART_XMM] = XMM_OFFSET};
static unsigned part_bytes[PART_ZMM_FROM_16 + 1] = {[PART_XMM] = 256};

/* The low or the high four lanes of a 256-bit register. */
static uint32_t *find_quad(char *state, size_t number, size_t half) {
    int part = number >= 16 ? PART_ZMM_FROM_16 : half ? PART_YMM_HIGH : PART_XMM;
    uint64_t *in_use = (uint64_t *)(state + IN_USE_OFFSET);
    char *first = state + part_offsets[part];
    if (!(*in_use >> part & 1))
        memset(first, 0, part_bytes[part]);
    *in_use |= 1U << part;
    return (uint32_t *)(first + (number >= 16 ? 64 * (number - 16) + 16 * half : 16 * number));
}

static float flushed(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

static uint32_t add_product(uint32_t acc, uint32_t a, uint32_t b) {
    float sum = fmaf(flushed(a), flushed(b), flushed(acc));
    sum = fpclassify(sum) == FP_SUBNORMAL ? copysignf(0, sum) : sum;
    memcpy(&acc, &sum, sizeof acc);
    return acc;
}

/* The EVEX prefix holds the high bits of the registers' numbers, inverted. */
static void compute_dot(int signal_number, siginfo_t *info, void *interrupted) {
    mcontext_t *machine = &((ucontext_t *)interrupted)->uc_mcontext;
    const unsigned char *code = info->si_addr;
    bool has_256_bits = (code[3] >> 5 & 3) == 1, has_only_registers = code[5] >> 6 == 3;
    if (code[0] != EVEX_PREFIX || code[4] != DOT_OPCODE || !has_256_bits || !has_only_registers)
        abort();
    unsigned high = ~(unsigned)code[1];
    unsigned acc = (code[5] >> 3 & 7) | (high >> 4 & 8) | (high & 16);
    unsigned a = (~(unsigned)code[2] >> 3 & 15) | (~(unsigned)code[3] << 1 & 16);
    unsigned b = (code[5] & 7) | (high >> 2 & 24);
    char *state = (char *)machine->fpregs;
    for (size_t half = 0; half < 2; half++) {
        uint32_t *sums = find_quad(state, acc, half);
        const uint32_t *left = find_quad(state, a, half), *right = find_quad(state, b, half);
        for (int i = 0; i < QUAD; i++)
            sums[i] = add_product(add_product(sums[i], left[i] & 0xffff0000, right[i] & 0xffff0000),
                                  left[i] << 16, right[i] << 16);
    }
    machine->gregs[REG_RIP] += INSTRUCTION_BYTES;
}

/* LLVM sets a handler of its own when it first compiles, so this follows each plan. */
static void catch_dots(portmem_plan *plan) {
    unsigned unused;
    for (unsigned part = PART_YMM_HIGH; part <= PART_ZMM_FROM_16; part++)
        __cpuid_count(13, part, part_bytes[part], part_offsets[part], unused, unused);
    struct sigaction action = {.sa_sigaction = compute_dot, .sa_flags = SA_SIGINFO};
    cr_assert_eq(sigaction(SIGILL, &action, NULL), 0);
    portmem_plan_destroy(plan);
}

static void set_up(void) {
    if (!__builtin_cpu_supports("avx2"))
        cr_skip_test("the processor has no 256-bit vectors");
    pose_as_cpu(8, 32 << 10, 2);
    pose_as_zen_4();
}

TestSuite(bf16_dot, .init = set_up, .fini = close_test_context);

static portmem_plan *plan_layer(const portmem_conv_transpose_desc *desc) {
    portmem_plan *plan;
    assert_ok(portmem_conv_transpose_plan(test_context(), desc, NULL, &plan));
    return plan;
}

static portmem_conv_transpose_desc thick_layer(void) {
    portmem_conv_transpose_desc desc =
        in_type(LAYER("2x32x3x5", 16, .kernel = 3, .stride = 2, .padding = 1), PORTMEM_DTYPE_BF16);
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
    return desc;
}

Test(bf16_dot, a_channels_last_layer_and_its_input_gradient_take_it) {
    portmem_conv_transpose_desc desc = thick_layer();
    portmem_plan *plan = plan_layer(&desc);
    cr_assert_str_eq(info_of(plan).tile, "unstaged-6x16-bf16dot");
    catch_dots(plan);
    check_layer(&desc, PORTMEM_PLAN_OPTIONS(), 1);
    check_strided(&desc, PORTMEM_PLAN_OPTIONS(.tile = "unstaged-6x16-bf16dot"), 2);
}

Test(bf16_dot, the_same_prepared_weights_serve_a_kernel_without_it) {
    portmem_conv_transpose_desc desc = thick_layer();
    portmem_plan *plan = plan_layer(&desc);
    portmem_plan_info second = PORTMEM_PLAN_INFO();
    assert_ok(portmem_plan_get_candidate(plan, 1, &second));
    cr_expect_str_eq(second.tile, "unstaged-6x16");
    cr_expect_eq(second.prepared_weight_bytes, info_of(plan).prepared_weight_bytes);
    portmem_plan_destroy(plan);
    check_layer(&desc, PORTMEM_PLAN_OPTIONS(.tile = second.tile), 1);
}

static int count_winograd_candidates(portmem_dtype type) {
    portmem_conv_transpose_desc desc =
        in_type(LAYER("1x320x4x4x4", 320, .kernel = 3, .padding = 1), type);
    desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_CHANNELS_LAST;
    desc.weight_format = PORTMEM_WEIGHTS_PREPARED;
    portmem_plan *plan;
    assert_ok(
        portmem_conv_transpose_plan(test_context(), &desc,
                                    &PORTMEM_PLAN_OPTIONS(.math = PORTMEM_MATH_ALLOW_WINOGRAD,
                                                          .flags = PORTMEM_PLAN_DESCRIBE_ONLY),
                                    &plan));
    int count = 0;
    for (uint32_t i = 0; i < portmem_plan_candidate_count(plan); i++) {
        portmem_plan_info info = PORTMEM_PLAN_INFO();
        assert_ok(portmem_plan_get_candidate(plan, i, &info));
        count += strstr(info.tile, "winograd") != NULL;
    }
    portmem_plan_destroy(plan);
    return count;
}

/* On a deep layer it shares the direct kernel's prepared weights. */
Test(bf16_dot, winograd_never_reads_weights_in_pairs) {
    test_context()->device->info.shared_bytes_per_block = 512 << 10; /* nothing runs */
    cr_expect_eq(count_winograd_candidates(PORTMEM_DTYPE_F32), 1);
    cr_expect_eq(count_winograd_candidates(PORTMEM_DTYPE_BF16), 0);
}

static void check_dot_gemm(gemm_case given, const char *tile) {
    portmem_plan_options options = PORTMEM_PLAN_OPTIONS(.tile = tile);
    portmem_plan *plan;
    assert_ok(portmem_gemm_plan(test_context(), &given.desc, &options, &plan));
    cr_assert(strstr(info_of(plan).tile, "-bf16dot"), "%s", info_of(plan).tile);
    catch_dots(plan);
    check_gemm_case(given, options);
}

Test(bf16_dot, gemms_take_it_in_each_form) {
    for (uint32_t form = 0; form < 4; form++) {
        gemm_case given = GEMM(35, 45, 330, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16),
                               .transpose_a = form & 1, .transpose_b = form >> 1);
        given.misalignment = 1;
        check_dot_gemm(given, NULL);
    }
    check_dot_gemm(GEMM(12, 16, 10, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16)), "block-6x16-bf16dot");
    check_dot_gemm(GEMM(128, 130, 134, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16)),
                   "block-6x16-bf16dot-packed");
}

Test(bf16_dot, a_gemm_with_an_odd_k_does_without) {
    check_every_gemm_candidate(GEMM(5, 9, 33, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16)));
}

Test(bf16_dot, subnormal_numbers_count_as_zero) {
    gemm_case given = GEMM(12, 16, 2, PORTMEM_GEMM_TYPES(PORTMEM_DTYPE_BF16));
    portmem_plan_options options = PORTMEM_PLAN_OPTIONS(.tile = "block-6x16-bf16dot");
    check_dot_gemm(given, options.tile);
    gemm_trial t = gemm_trial_create(given, 1);
    for (int64_t k = 0; k < 2; k++) {
        gemm_matrix_set(&t.a, 0, 0, k, k ? 0x1p-127 : 0x1p-126);
        gemm_matrix_set(&t.b, 0, k, 0, 0x1p126);
    }
    portmem_gemm_args args = gemm_trial_upload(&t);
    assert_ok(portmem_gemm(test_queue(), &given.desc, &options, 1, 0, &args));
    guarded_download(&t.d.memory);
    cr_expect_eq(gemm_matrix_get(&t.d, 0, 0, 0), 1.0);
    gemm_trial_destroy(&t);
}
#endif
