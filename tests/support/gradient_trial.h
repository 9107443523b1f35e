/* Runs the gradients of a transposed convolution on guarded buffers, and compares them with the
 * reference. Every strided convolution is the input's gradient of some such layer, and is tried as
 * that, with a bias and an activation of its own. */
#ifndef TESTS_SUPPORT_GRADIENT_TRIAL_H
#define TESTS_SUPPORT_GRADIENT_TRIAL_H

#include "tests/support/conv_trial.h"

#include <portmem/gradients.h>

typedef struct gradient_trial {
    portmem_conv_transpose_desc desc; /* without its activation, which `conv` has */
    portmem_conv_desc conv;           /* with `desc`'s weight format, too */
    conv_reference reference;
    double *gradient; /* the output's; a test may overwrite it, and the reference's operands */
    uint32_t math;    /* the permissions that the error may reflect */
    uint64_t seed;
    exact_sum *expected_input, *expected_parameters; /* computed at first use */
    /* `input` and `weight` are read by one operator, and written by the other. */
    guarded input, weight, output_gradient, conv_bias, bias_gradient;
} gradient_trial;

/* What a run of the parameters' gradients is asked for. */
enum {
    ASK_WEIGHT = 1,
    ASK_BIAS = 2,
    ASK_BOTH = 3,
    ASK_ACCUMULATE = 4
};

/* Random operands, on the host. The seed also sets how the device's copies are misaligned, and
 * whether the convolution has a bias. */
gradient_trial gradient_trial_create(const portmem_conv_transpose_desc *desc, uint64_t seed);
void gradient_trial_destroy(gradient_trial *t);

/* Each uploads what is read, poisons what is only written, and gives the arguments for a run. */
portmem_conv_args strided_trial_upload(gradient_trial *t);
portmem_conv_transpose_gradients_args gradient_trial_upload(gradient_trial *t, int asked);

/* Each downloads the results, and asserts that they are right and that nothing else has changed. */
void strided_trial_verify(gradient_trial *t, const char *what);
void gradient_trial_verify(gradient_trial *t, int asked, const char *what);

/* Whole trials, with a guarded workspace: of the planner's choice, or of each of its candidates.
 * The seed of the first also chooses whether the parameters' gradients accumulate. */
void check_strided(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                   uint64_t seed);
void check_gradients(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                     uint64_t seed);
void check_every_strided_candidate(const portmem_conv_transpose_desc *desc,
                                   portmem_plan_options options);
void check_every_gradients_candidate(const portmem_conv_transpose_desc *desc,
                                     portmem_plan_options options);

typedef void layer_check(const portmem_conv_transpose_desc *desc, portmem_plan_options options,
                         uint64_t seed);

/* Random layers that share their type, input channels and filter's width, and so their kernels.
 * By the seed modulo 3 they have a workspace, none, or prepared weights. */
void check_random_gradients(layer_check *check, portmem_dtype type, uint64_t seed, int64_t members,
                            int64_t most_work);

#endif
