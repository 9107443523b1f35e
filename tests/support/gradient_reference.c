#include "tests/support/gradient_reference.h"

#include "tests/support/fixture.h"

#include <math.h>

static int64_t volume_of(const int64_t shape[5]) {
    return shape[2] * shape[3] * shape[4];
}

static void add_term(exact_sum *sum, double term) {
    sum->value += term;
    sum->magnitude += fabs(term);
}

/* Each product of the forward pass joins an input, a weight and an output. It gives the output's
 * gradient, times one of the first two, to the other. */
static void add_products(const conv_reference *r, const double *gradient, bool is_for_input,
                         exact_sum *sums) {
    int64_t positions = volume_of(r->input_shape), taps = volume_of(r->weight_shape);
    int64_t channels = r->input_shape[1], outs = r->weight_shape[1];
    int64_t ins = channels / (r->output_shape[1] / outs), outputs = volume_of(r->output_shape);
    for (int64_t pair = 0; pair < positions * taps; pair++) {
        int64_t position = pair / taps, tap = pair % taps;
        int64_t to = conv_reference_landing(r, position, tap);
        for (int64_t map = 0; to >= 0 && map < r->input_shape[0] * channels; map++) {
            int64_t c = map % channels, input = map * positions + position;
            int64_t first_map = map / channels * r->output_shape[1] + c / ins * outs;
            for (int64_t m = 0; m < outs; m++) {
                int64_t weight = (c * outs + m) * taps + tap;
                double other = (is_for_input ? r->weight[weight] : r->input[input]) * r->scale;
                add_term(&sums[is_for_input ? input : weight],
                         other * gradient[(first_map + m) * outputs + to]);
            }
        }
    }
}

exact_sum *reference_input_gradient(const conv_reference *r, const double *gradient) {
    exact_sum *sums = test_calloc(elements_of(r->input_shape), sizeof *sums);
    add_products(r, gradient, true, sums);
    return sums;
}

exact_sum *reference_parameter_gradients(const conv_reference *r, const double *gradient) {
    int64_t weights = elements_of(r->weight_shape), channels = r->output_shape[1];
    exact_sum *sums = test_calloc(weights + channels, sizeof *sums);
    add_products(r, gradient, false, sums);
    for (int64_t i = 0; i < elements_of(r->output_shape); i++)
        add_term(&sums[weights + i / volume_of(r->output_shape) % channels], gradient[i]);
    return sums;
}
