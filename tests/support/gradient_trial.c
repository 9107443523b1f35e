#include "tests/support/gradient_trial.h"

#include "tests/support/conv_random.h"
#include "tests/support/fixture.h"
#include "tests/support/gradient_reference.h"

#include <math.h>
#include <stdlib.h>

/* What a bias holds, and a gradient before it accumulates. It is exact in every type. */
static double earlier_value(int64_t index) {
    return (double)(index * 7 % 13 - 6) / 4;
}

gradient_trial gradient_trial_create(const portmem_conv_transpose_desc *desc, uint64_t seed) {
    gradient_trial t = {
        .math = test_math(), .desc = *desc, .conv = PORTMEM_CONV_DESC(), .seed = seed};
    t.desc.activation = PORTMEM_ACTIVATION_NONE;
    assert_ok(portmem_conv_transpose_describe_input_gradient(&t.desc, &t.conv));
    t.conv.activation = desc->activation;
    t.conv.weight_format = desc->weight_format;
    t.reference = conv_reference_create(desc, false, seed);
    const conv_reference *r = &t.reference;
    portmem_dtype type = desc->input_type;
    rng random = {~seed};
    t.gradient = test_calloc(elements_of(r->output_shape), sizeof *t.gradient);
    for (int64_t i = 0; i < elements_of(r->output_shape); i++)
        t.gradient[i] = round_to_type(type, rng_float(&random) * r->scale);
    int64_t most = seed % 3 == 2 ? 3 : 0;
    t.input = create_view(desc, false, r->input_shape, rng_between(&random, 0, most));
    t.output_gradient = create_view(desc, true, r->output_shape, rng_between(&random, 0, most));
    t.weight =
        guarded_create_typed(type, elements_of(r->weight_shape), rng_between(&random, 0, most));
    t.bias_gradient = guarded_create_typed(type, desc->out_channels, rng_between(&random, 0, most));
    if (seed % 4 != 0)
        t.conv_bias = guarded_create_typed(type, desc->in_channels, rng_between(&random, 0, most));
    return t;
}

void gradient_trial_destroy(gradient_trial *t) {
    guarded_destroy(&t->input);
    guarded_destroy(&t->weight);
    guarded_destroy(&t->output_gradient);
    guarded_destroy(&t->conv_bias);
    guarded_destroy(&t->bias_gradient);
    conv_reference_destroy(&t->reference);
    free(t->gradient);
    free(t->expected_input);
    free(t->expected_parameters);
}

static void upload_gradient(gradient_trial *t) {
    const int64_t *shape = t->reference.output_shape;
    int64_t strides[5];
    conv_strides(&t->desc, true, shape, strides);
    for (int64_t i = 0; i < elements_of(shape); i++)
        guarded_set(&t->output_gradient, offset_of_element(i, shape, strides), t->gradient[i]);
    guarded_upload(&t->output_gradient);
}

static void upload_earlier_values(guarded *g, bool has_values) {
    for (int64_t i = 0; i < g->count; i++) {
        guarded_poison(g, i);
        if (has_values)
            guarded_set(g, i, earlier_value(i));
    }
    guarded_upload(g);
}

portmem_conv_args strided_trial_upload(gradient_trial *t) {
    upload_gradient(t);
    for (int64_t i = 0; i < t->weight.count; i++)
        guarded_set(&t->weight, i, t->reference.weight[i] * t->reference.scale);
    guarded_upload(&t->weight);
    if (t->conv_bias.count)
        upload_earlier_values(&t->conv_bias, true);
    upload_earlier_values(&t->input, false);
    return PORTMEM_CONV_ARGS(.input = t->output_gradient.operand, .weight = t->weight.operand,
                             .bias = t->conv_bias.operand, .output = t->input.operand);
}

portmem_conv_transpose_gradients_args gradient_trial_upload(gradient_trial *t, int asked) {
    const conv_reference *r = &t->reference;
    int64_t strides[5];
    conv_strides(&t->desc, false, r->input_shape, strides);
    for (int64_t i = 0; i < elements_of(r->input_shape); i++)
        guarded_set(&t->input, offset_of_element(i, r->input_shape, strides),
                    r->input[i] * r->scale);
    guarded_upload(&t->input);
    upload_gradient(t);
    bool accumulates = asked & ASK_ACCUMULATE;
    upload_earlier_values(&t->weight, accumulates && asked & ASK_WEIGHT);
    upload_earlier_values(&t->bias_gradient, accumulates && asked & ASK_BIAS);
    portmem_conv_transpose_gradients_args args =
        PORTMEM_CONV_TRANSPOSE_GRADIENTS_ARGS(.accumulate = accumulates,
                                              .output_gradient = t->output_gradient.operand);
    if (asked & ASK_WEIGHT) {
        args.input = t->input.operand;
        args.weight_gradient = t->weight.operand;
    }
    if (asked & ASK_BIAS)
        args.bias_gradient = t->bias_gradient.operand;
    return args;
}

static int64_t count_written(const guarded *g) {
    int64_t written = 0;
    for (int64_t i = 0; i < g->count; i++)
        written += !guarded_is_poison(g, i);
    return written;
}

static exact_sum plus(exact_sum sum, double term) {
    return (exact_sum){sum.value + term, sum.magnitude + fabs(term)};
}

static exact_sum *expect_strided_output(const gradient_trial *t) {
    const int64_t *shape = t->reference.input_shape;
    exact_sum *sums = reference_input_gradient(&t->reference, t->gradient);
    for (int64_t i = 0; i < elements_of(shape); i++) {
        if (t->conv_bias.count)
            sums[i] = plus(sums[i], earlier_value(i / (shape[2] * shape[3] * shape[4]) % shape[1]));
        if (t->conv.activation == PORTMEM_ACTIVATION_RELU && sums[i].value < 0)
            sums[i].value = 0;
    }
    return sums;
}

void strided_trial_verify(gradient_trial *t, const char *what) {
    const int64_t *shape = t->reference.input_shape;
    int64_t strides[5], count = elements_of(shape);
    char description[512];
    describe_layer(&t->desc, &t->reference, what, description, sizeof description);
    conv_strides(&t->desc, false, shape, strides);
    guarded_download(&t->input);
    double *actual = test_calloc(count, sizeof *actual);
    for (int64_t i = 0; i < count; i++)
        actual[i] = guarded_get(&t->input, offset_of_element(i, shape, strides));
    if (!t->expected_input)
        t->expected_input = expect_strided_output(t);
    assert_within(accuracy_of(t->desc.input_type, t->math), actual, t->expected_input, count,
                  description);
    free(actual);
    cr_assert_leq(count_written(&t->input), count, "%s: a gap was written", description);
}

/* The two results are judged as one tensor: a bias alone may be a single sum that cancels. */
void gradient_trial_verify(gradient_trial *t, int asked, const char *what) {
    char description[512];
    describe_layer(&t->desc, &t->reference, what, description, sizeof description);
    if (!t->expected_parameters)
        t->expected_parameters = reference_parameter_gradients(&t->reference, t->gradient);
    int64_t most = t->weight.count + t->bias_gradient.count, count = 0;
    double *actual = test_calloc(most, sizeof *actual);
    exact_sum *expected = test_calloc(most, sizeof *expected);
    for (int result = ASK_WEIGHT; result <= ASK_BIAS; result++) {
        const guarded *g = result == ASK_WEIGHT ? &t->weight : &t->bias_gradient;
        const exact_sum *sums = t->expected_parameters + (result == ASK_BIAS ? t->weight.count : 0);
        guarded_download(g);
        if (!(asked & result))
            cr_assert_eq(count_written(g), 0, "%s: a result was written unasked", description);
        for (int64_t i = 0; asked & result && i < g->count; i++, count++) {
            actual[count] = guarded_get(g, i);
            expected[count] = plus(sums[i], asked & ASK_ACCUMULATE ? earlier_value(i) : 0);
        }
    }
    assert_within(accuracy_of(t->desc.input_type, t->math), actual, expected, count, description);
    free(actual);
    free(expected);
}

static guarded create_scratch(uint64_t bytes) {
    return guarded_create((int64_t)(bytes / sizeof(float)), 0);
}

static void check_and_destroy(guarded *scratch) {
    guarded_download(scratch);
    guarded_destroy(scratch);
}

static portmem_plan *plan_trial(gradient_trial *t, bool is_strided,
                                const portmem_plan_options *options) {
    portmem_plan *plan;
    if (is_strided)
        assert_ok(portmem_conv_plan(test_context(), &t->conv, options, &plan));
    else
        assert_ok(portmem_conv_transpose_gradients_plan(test_context(), &t->desc, options, &plan));
    if (options->workspace_policy == PORTMEM_WORKSPACE_LIMIT)
        cr_assert_leq(info_of(plan).workspace_bytes, options->workspace_limit_bytes);
    t->math = options->math;
    return plan;
}

static void run_strided(gradient_trial *t, const portmem_plan *plan, portmem_operand workspace) {
    portmem_plan_info info = info_of(plan);
    portmem_conv_args args = strided_trial_upload(t);
    guarded prepared = create_scratch(info.prepared_weight_bytes);
    args.workspace = workspace;
    if (t->conv.weight_format == PORTMEM_WEIGHTS_PREPARED) {
        assert_ok(portmem_conv_prepare_weights(plan, test_queue(), args.weight, prepared.operand));
        args.weight = prepared.operand;
    }
    assert_ok(portmem_conv_run(plan, test_queue(), &args));
    strided_trial_verify(t, info.tile);
    check_and_destroy(&prepared);
}

static void run_gradients(gradient_trial *t, const portmem_plan *plan, portmem_operand workspace) {
    portmem_plan_info info = info_of(plan);
    int asked = ASK_BOTH | (t->seed % 2 ? ASK_ACCUMULATE : 0);
    portmem_conv_transpose_gradients_args args = gradient_trial_upload(t, asked);
    args.workspace = workspace;
    assert_ok(portmem_conv_transpose_gradients_run(plan, test_queue(), &args));
    gradient_trial_verify(t, asked, info.tile);
}

static void plan_and_run(gradient_trial *t, bool is_strided, const portmem_plan_options *options) {
    portmem_plan *plan = plan_trial(t, is_strided, options);
    guarded workspace = create_scratch(info_of(plan).workspace_bytes);
    (is_strided ? run_strided : run_gradients)(t, plan, workspace.operand);
    check_and_destroy(&workspace);
    portmem_plan_destroy(plan);
}

void check_strided(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                   uint64_t seed) {
    gradient_trial t = gradient_trial_create(desc, seed);
    plan_and_run(&t, true, &options);
    gradient_trial_destroy(&t);
}

void check_gradients(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                     uint64_t seed) {
    gradient_trial t = gradient_trial_create(desc, seed);
    plan_and_run(&t, false, &options);
    gradient_trial_destroy(&t);
}

static void check_candidates(const portmem_conv_transpose_desc *desc, bool is_strided,
                             portmem_plan_options options) {
    gradient_trial t = gradient_trial_create(desc, 1);
    portmem_plan *first = plan_trial(&t, is_strided, &options);
    cr_assert_gt(portmem_plan_candidate_count(first), 0);
    for (uint32_t i = 0; i < portmem_plan_candidate_count(first); i++, t.seed++) {
        portmem_plan_info candidate = PORTMEM_PLAN_INFO();
        assert_ok(portmem_plan_get_candidate(first, i, &candidate));
        options.tile = candidate.tile;
        plan_and_run(&t, is_strided, &options);
    }
    portmem_plan_destroy(first);
    gradient_trial_destroy(&t);
}

void check_every_strided_candidate(const portmem_conv_transpose_desc *desc,
                                   portmem_plan_options options) {
    check_candidates(desc, true, options);
}

void check_every_gradients_candidate(const portmem_conv_transpose_desc *desc,
                                     portmem_plan_options options) {
    check_candidates(desc, false, options);
}

void check_random_gradients(layer_check *check, portmem_dtype type, uint64_t seed, int64_t members,
                            int64_t most_work) {
    static const int64_t inputs[] = {20, 3, 33, 1, 64, 8, 5};
    rng random = {~seed};
    for (int64_t member = 0; member < members; member++) {
        portmem_conv_transpose_desc desc =
            in_type(random_layer(seed, &random, inputs[seed % COUNT(inputs)], most_work), type);
        desc.weight_format = seed % 3 == 2 ? PORTMEM_WEIGHTS_PREPARED : PORTMEM_WEIGHTS_PLAIN;
        check(&desc, seed % 3 == 1 ? test_plan_options_within(0) : test_plan_options(),
              rng_next(&random));
    }
}
