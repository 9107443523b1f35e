#include "tests/support/conv_far_views.h"

#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"
#include "tests/support/gradient_reference.h"

#include <stdlib.h>

/* The output starts here, between the input's elements. */
#define OUTPUT_START_FLOATS (1 << 16)

/* Channels-first, but with one axis, not the width, stretched to `span`. */
static void stretch(const int64_t shape[5], int axis, int64_t span, int64_t strides[5]) {
    int64_t stride = 1;
    for (int i = 4; i >= 0; i--) {
        strides[i] = i == axis ? span / (shape[i] - 1) : stride;
        stride *= i == axis ? 1 : shape[i];
    }
}

static void copy_rows(char *memory, portmem_operand tensor, const int64_t shape[5],
                      const int64_t strides[5], float *host, bool is_upload) {
    assert_ok(portmem_queue_finish(test_queue()));
    uint64_t row_bytes = (uint64_t)shape[4] * sizeof(float);
    for (int64_t i = 0; i < elements_of(shape); i += shape[4]) {
        portmem_operand row = tensor;
        row.offset_bytes += (uint64_t)offset_of_element(i, shape, strides) * sizeof(float);
        if (memory) {
            char *place = memory + row.offset_bytes;
            memcpy(is_upload ? place : (char *)(host + i), is_upload ? (char *)(host + i) : place,
                   row_bytes);
            continue;
        }
        assert_ok(is_upload ? portmem_buffer_write_async(test_queue(), row, host + i, row_bytes)
                            : portmem_buffer_read_async(test_queue(), host + i, row, row_bytes));
    }
    assert_ok(portmem_queue_finish(test_queue()));
}

/* The forward pass's output, which `t` holds, serves as the output's gradient. */
static void check_far_gradients(const portmem_conv_transpose_desc *desc, conv_trial *t,
                                const portmem_conv_transpose_args *forward, char *memory) {
    conv_reference *r = &t->reference;
    portmem_plan_options options = test_plan_options();
    double *gradient = test_calloc(t->output.count, sizeof *gradient);
    for (int64_t i = 0; i < t->output.count; i++)
        gradient[i] = t->output.host[i];

    guarded results = guarded_create(t->weight.count + t->bias.count, 0);
    portmem_conv_transpose_gradients_args args =
        PORTMEM_CONV_TRANSPOSE_GRADIENTS_ARGS(.input = forward->input,
                                              .output_gradient = forward->output,
                                              .weight_gradient = results.operand,
                                              .bias_gradient = results.operand);
    args.bias_gradient.offset_bytes += (uint64_t)t->weight.count * sizeof(float);
    assert_ok(portmem_conv_transpose_gradients(test_queue(), desc, &options, &args));
    guarded_download(&results);
    exact_sum *expected = reference_parameter_gradients(r, gradient);
    assert_close(results.host, expected, results.count, "gradients from far views");
    free(expected);
    guarded_destroy(&results);

    portmem_conv_desc conv = PORTMEM_CONV_DESC();
    assert_ok(portmem_conv_transpose_describe_input_gradient(desc, &conv));
    assert_ok(portmem_conv(test_queue(), &conv, &options,
                           &PORTMEM_CONV_ARGS(.input = forward->output, .weight = forward->weight,
                                              .output = forward->input)));
    copy_rows(memory, forward->input, r->input_shape, desc->input_strides_elements, t->input.host,
              false);
    expected = reference_input_gradient(r, gradient);
    assert_close(t->input.host, expected, t->input.count, "a strided convolution of far views");
    free(expected);
    free(gradient);
}

void check_far_views(portmem_buffer buffer) {
    check_far_views_in_host(buffer, NULL);
}

void check_far_views_in_host(portmem_buffer buffer, char *memory) {
    uint64_t bytes;
    assert_ok(portmem_buffer_get_size(test_context(), buffer, &bytes));
    int64_t span = (int64_t)(bytes / sizeof(float)) - 2 * OUTPUT_START_FLOATS;
    for (int trial = 0; trial < 8; trial++) {
        /* A thin layer and a thick one, which engines treat differently. */
        int axis = trial % 4;
        portmem_conv_transpose_desc desc =
            LAYER(trial < 4 ? "2x3x2x2x18" : "2x5x2x2x3", trial < 4 ? 4 : 20, .kernel = 3,
                  .stride = 2, .padding = 1, .output_padding = 1);
        conv_trial t = conv_trial_create(&desc, true, (uint64_t)axis);
        const conv_reference *r = &t.reference;
        portmem_conv_transpose_args args = conv_trial_upload(&t);
        desc.input_layout = desc.output_layout = PORTMEM_LAYOUT_STRIDED;
        stretch(r->input_shape, axis, span, desc.input_strides_elements);
        stretch(r->output_shape, axis, span, desc.output_strides_elements);
        args.input = (portmem_operand){buffer, 0};
        args.output = (portmem_operand){buffer, OUTPUT_START_FLOATS * sizeof(float)};

        copy_rows(memory, args.input, r->input_shape, desc.input_strides_elements, r->input, true);
        copy_rows(memory, args.output, r->output_shape, desc.output_strides_elements, t.output.host,
                  true);
        portmem_plan_options options = test_plan_options();
        assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &args));
        copy_rows(memory, args.output, r->output_shape, desc.output_strides_elements, t.output.host,
                  false);
        t.expected = conv_reference_scatter(r);
        assert_close(t.output.host, t.expected, t.output.count, "a far view");
        check_far_gradients(&desc, &t, &args, memory);
        conv_trial_destroy(&t);
    }
}
