/* ONNX's ConvTranspose cases, from the folder that PORTMEM_TEST_DATA names. */
#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"
#include "tools/npy.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define ONNX_CASES 14

TestSuite(conv_onnx, .fini = close_test_context);

typedef struct tensor {
    input_file file;
    array view;
} tensor;

static tensor load(const char *data, const char *name, const char *part) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/onnx/%s/%s.npy", data, name, part);
    tensor t = {0};
    if (strcmp(part, "bias") != 0 || access(path, F_OK) == 0)
        cr_assert_eq(npy_open(path, &t.file, &t.view), EXIT_OK, "%s", failure_message());
    return t;
}

static void read_axes(char **cursor, int64_t *values) {
    do
        *values++ = strtoll(*cursor + 1, cursor, 10);
    while (**cursor == 'x');
}

static void check_case(const char *data, char *row) {
    char *cursor = row + strcspn(row, ",");
    *cursor = '\0';
    tensor x = load(data, row, "input"), w = load(data, row, "weight");
    tensor b = load(data, row, "bias"), y = load(data, row, "expected");
    portmem_conv_transpose_desc desc =
        PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = x.view.rank - 2, .batch = x.view.shape[0],
                                    .in_channels = x.view.shape[1],
                                    .out_channels = y.view.shape[1]);
    memcpy(desc.input_size, x.view.shape + 2, sizeof desc.input_size);
    memcpy(desc.kernel_size, w.view.shape + 2, sizeof desc.kernel_size);
    int64_t *columns[] = {desc.stride,         desc.padding_begin, desc.padding_end,
                          desc.output_padding, desc.dilation,      &desc.groups};
    for (size_t i = 0; i < COUNT(columns); i++)
        read_axes(&cursor, columns[i]);

    conv_trial t = conv_trial_create(&desc, b.view.data != NULL, 1);
    memcpy(t.reference.input, x.view.data, (size_t)t.input.count * sizeof(float));
    memcpy(t.reference.weight, w.view.data, (size_t)t.weight.count * sizeof(float));
    if (b.view.data)
        memcpy(t.reference.bias, b.view.data, (size_t)t.bias.count * sizeof(float));
    cr_assert_eq(y.view.shape[0] * y.view.strides_bytes[0], t.output.count * 4, "%s", row);
    t.expected = conv_reference_scatter(&t.reference);
    assert_close((const float *)y.view.data, t.expected, t.output.count, "the reference");
    for (int64_t i = 0; i < t.output.count; i++)
        t.expected[i].value = ((const float *)y.view.data)[i];

    portmem_conv_transpose_args args = conv_trial_upload(&t);
    portmem_plan_options options = test_plan_options_within(0);
    assert_ok(portmem_conv_transpose(test_queue(), &desc, &options, &args));
    conv_trial_verify(&t, row);
    conv_trial_destroy(&t);
    input_file *files[] = {&x.file, &w.file, &b.file, &y.file};
    for (size_t i = 0; i < COUNT(files); i++)
        input_file_close(files[i]);
}

Test(conv_onnx, every_case) {
    const char *data = getenv("PORTMEM_TEST_DATA");
    if (!data || !*data)
        cr_skip_test("PORTMEM_TEST_DATA names no folder with ONNX's cases");
    char path[PATH_MAX], row[256];
    snprintf(path, sizeof path, "%s/onnx/cases.csv", data);
    FILE *table = fopen(path, "r");
    cr_assert(table && fgets(row, sizeof row, table), "cannot read %s", path);
    int cases = 0;
    for (; fgets(row, sizeof row, table); cases++)
        check_case(data, row);
    fclose(table);
    cr_expect_geq(cases, ONNX_CASES);
}
