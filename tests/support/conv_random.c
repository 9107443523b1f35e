#include "tests/support/conv_random.h"

#include "tests/support/conv_trial.h"
#include "tests/support/fixture.h"

#define MOST_DRAWS 1000000
#define MOST_OUTPUTS_PER_WORK 8

axis_filter random_filter(rng *random) {
    static const int64_t kernels[] = {1, 2, 3, 3, 4, 5, 7}, strides[] = {1, 2, 2, 2, 3, 4, 9};
    static const int64_t dilations[] = {1, 1, 1, 2, 3};
    axis_filter f;
    f.kernel = RNG_PICK(random, kernels);
    f.stride = RNG_PICK(random, strides);
    f.dilation = RNG_PICK(random, dilations);
    f.padding = rng_between(random, 0, f.kernel);
    return f;
}

static void set_axis(portmem_conv_transpose_desc *desc, int i, axis_filter f, int64_t size,
                     rng *random) {
    desc->input_size[i] = size;
    desc->kernel_size[i] = f.kernel;
    desc->stride[i] = f.stride;
    desc->dilation[i] = f.dilation;
    desc->padding_begin[i] = f.padding;
    desc->padding_end[i] = rng_between(random, 0, 1) ? f.padding : rng_between(random, 0, 3);
    desc->output_padding[i] =
        rng_between(random, 1, f.stride > f.dilation ? f.stride : f.dilation) - 1;
}

static bool is_affordable(const portmem_conv_transpose_desc *desc, int64_t most_work) {
    portmem_conv_transpose_sizes sizes = PORTMEM_CONV_TRANSPOSE_SIZES();
    if (portmem_conv_transpose_get_sizes(desc, &sizes) != PORTMEM_OK) {
        cr_assert(strstr(portmem_last_error(), "the padding cuts"), "%s", portmem_last_error());
        return false;
    }
    int64_t work = (int64_t)(sizes.column_buffer_bytes / sizeof(float)) * desc->in_channels;
    return work * desc->batch <= most_work &&
           (int64_t)(sizes.output_bytes / sizeof(float)) * MOST_OUTPUTS_PER_WORK <= most_work;
}

portmem_conv_transpose_desc random_member(rng *random, axis_filter width, int64_t group_inputs,
                                          int64_t group_outputs, int64_t most_work) {
    static const int64_t groups[] = {1, 1, 1, 2, 3}, inputs[] = {1, 2, 3, 8, 17, 40};
    static const int64_t widths[] = {6, 20, 70};
    portmem_conv_transpose_desc desc;
    int draws = 0;
    do {
        if (++draws > MOST_DRAWS)
            cr_assert_fail("no layer with these channels and this filter is small enough");
        desc = PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = (int32_t)rng_between(random, 1, 3));
        desc.batch = rng_between(random, 1, 3);
        desc.groups = RNG_PICK(random, groups);
        desc.in_channels = desc.groups * (group_inputs ? group_inputs : RNG_PICK(random, inputs));
        desc.out_channels = desc.groups * group_outputs;
        desc.activation = rng_between(random, 0, 3) == 0;
        int last = desc.spatial_rank - 1;
        for (int i = 0; i < last; i++) {
            axis_filter f = random_filter(random);
            set_axis(&desc, i, f, rng_between(random, 1, 7), random);
        }
        int64_t widest = RNG_PICK(random, widths);
        set_axis(&desc, last, width, rng_between(random, width.kernel + 1, width.kernel + widest),
                 random);
    } while (!is_affordable(&desc, most_work));
    randomise_layouts(&desc, random);
    return desc;
}

portmem_conv_transpose_desc random_layer(uint64_t family, rng *random, int64_t group_inputs,
                                         int64_t most_work) {
    static const int64_t outputs[] = {1, 2, 3, 8, 17};
    axis_filter width = random_filter(&(rng){family});
    return random_member(random, width, group_inputs, RNG_PICK(random, outputs), most_work);
}

void check_random_family(uint64_t seed, int64_t members, int64_t most_work) {
    static const int64_t outputs[] = {1, 20, 3, 33, 8, 2, 64, 5};
    rng random = {seed};
    axis_filter width = random_filter(&random);
    for (int64_t member = 0; member < members; member++) {
        portmem_conv_transpose_desc desc =
            random_member(&random, width, 0, outputs[seed % COUNT(outputs)], most_work);
        desc.weight_format = seed % 3 == 2 ? PORTMEM_WEIGHTS_PREPARED : PORTMEM_WEIGHTS_PLAIN;
        check_layer(&desc, seed % 3 == 1 ? test_plan_options_within(0) : test_plan_options(),
                    rng_next(&random));
    }
}
