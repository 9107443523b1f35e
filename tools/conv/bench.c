/* portmem bench conv-transpose */
#include "tools/bench.h"
#include "tools/placement.h"

#include <math.h>

#define CHECKED_OUTPUTS 256
#define SEED_SAMPLES (MAX_TENSORS + 1)

enum {
    INPUT,
    WEIGHT,
    BIAS
};

typedef struct place {
    int64_t sample;
    int64_t channel;
    int64_t at[PORTMEM_MAX_SPATIAL_RANK];
} place;

static int64_t index_of(const layer *l, const place *p, int64_t channels, const int64_t *sizes) {
    bool is_last = l->desc.input_layout == PORTMEM_LAYOUT_CHANNELS_LAST;
    int64_t index = is_last ? p->sample : p->sample * channels + p->channel;
    for (int i = 0; i < l->desc.spatial_rank; i++)
        index = index * sizes[i] + p->at[i];
    return is_last ? index * channels + p->channel : index;
}

/* The input that a tap, numbered within its filter, brings to an output. False if there is none. */
static bool find_source(const portmem_conv_transpose_desc *desc, const place *output, int64_t tap,
                        place *source) {
    for (int i = desc->spatial_rank - 1; i >= 0; tap /= desc->kernel_size[i--]) {
        int64_t reach =
            output->at[i] + desc->padding_begin[i] - tap % desc->kernel_size[i] * desc->dilation[i];
        source->at[i] = reach / desc->stride[i];
        if (reach < 0 || reach % desc->stride[i] != 0 || source->at[i] >= desc->input_size[i])
            return false;
    }
    return true;
}

static double expected_output(const layer *l, const place *output) {
    const portmem_conv_transpose_desc *desc = &l->desc;
    portmem_dtype type = desc->input_type;
    int64_t ins = desc->in_channels / desc->groups, outs = desc->out_channels / desc->groups;
    int64_t taps = 1, first_channel = output->channel / outs * ins;
    for (int i = 0; i < desc->spatial_rank; i++)
        taps *= desc->kernel_size[i];
    double sum = l->has_bias ? random_element(job_random_input(type, BIAS), output->channel) : 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        place source = {.sample = output->sample};
        if (!find_source(desc, output, tap, &source))
            continue;
        for (source.channel = first_channel; source.channel < first_channel + ins; source.channel++)
            sum += random_element(job_random_input(type, INPUT),
                                  index_of(l, &source, desc->in_channels, desc->input_size)) *
                   random_element(job_random_input(type, WEIGHT),
                                  (source.channel * outs + output->channel % outs) * taps + tap);
    }
    return desc->activation == PORTMEM_ACTIVATION_RELU ? fmax(sum, 0) : sum;
}

exit_status layer_sample(const job *j, sample_check *check) {
    const layer *l = &j->problem->layer;
    uint64_t draws = 0;
#define DRAW(limit) (int64_t)(random_bits(SEED_SAMPLES, draws++) % (uint64_t)(limit))
    for (int n = 0; n < CHECKED_OUTPUTS && l->desc.batch > 0; n++) {
        place output = {.sample = DRAW(l->desc.batch)};
        output.channel = DRAW(l->desc.out_channels);
        for (int i = 0; i < l->desc.spatial_rank; i++)
            output.at[i] = DRAW(l->sizes.output_size[i]);
        TRY(job_sample(j, index_of(l, &output, l->desc.out_channels, l->sizes.output_size),
                       expected_output(l, &output), check));
    }
#undef DRAW
    return EXIT_OK;
}

static exit_status bench(const options *given, json_t *result) {
    return bench_operation(&conv_transpose_operation, given, result);
}

const command bench_conv_transpose_command = {
    .verb = "bench",
    .subject = "conv-transpose",
    .summary = "Time a transposed convolution on random data, and check its result",
    .example = "bench conv-transpose --input-shape 1x128x8x27x480 --out-channels 64 \\\n"
               "      --kernel-size 5 --stride 2 --padding 2 --output-padding 1",
    .accepted = (const option_id[]){LAYER_SHAPE_OPTIONS, LAYER_GEOMETRY_OPTIONS, JOB_OPTIONS,
                                    OPTION_REPEAT, OPTION_END},
    .run = bench,
};
