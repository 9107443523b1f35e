#include "planner/tensor/conv_run.h"

/* The largest power of two that divides both. `most` is one. */
static int32_t common_power(int64_t number, int32_t most) {
    int32_t power = 1;
    while (power < most && (number & power) == 0)
        power *= 2;
    return power;
}

/* A run starts with the channels if they are neighbours, and goes on along the width if that
 * follows them at once. */
static pm_tensor_run find_longest(const tensor_conv_parameters *p,
                                  const pm_tensor_implicit_gemm *gemm) {
    const tensor_axis *width = &p->axes[AXIS_W];
    const pm_tensor_window *window = &gemm->window;
    bool has_channels = p->channel_is_least && p->output_channel_stride == 1;
    int64_t channels = has_channels ? p->out_channels : 1;
    int64_t outer = p->output_batch_stride | p->axes[AXIS_D].walk.output_stride |
                    p->axes[AXIS_H].walk.output_stride |
                    (has_channels ? channels * (p->groups.value > 1) : p->output_channel_stride);
    bool is_dense = width->walk.output_stride == channels;
    int64_t row = is_dense ? channels * width->walk.output | channels * width->crop
                           : channels | width->walk.output_stride;
    int32_t vector = pm_tensor_vector(gemm->type), most = common_power(outer | row, vector);

    /* Weights that lie along N cannot be reordered, and leave a thread only pairs. */
    pm_tensor_run run = {common_power(channels * width->column_phases.value,
                                      gemm->b.is_along_k ? most : common_power(most, 2)),
                         .folds = 1, .rows = 1};
    if (!is_dense || run.columns != channels || width->output_step != window->fold)
        return run;
    if (channels > 2) {
        /* One fold's channels are half a sector at most. */
        run.trades_folds = window->fold == 2;
        return run;
    }
    run.folds = common_power(window->fold, most / run.columns);
    if (run.folds < window->fold || window->shifts == 1)
        return run;
    /* A thread's rows may fill a sector, which store.h shares out between two threads. */
    int32_t position = run.columns * run.folds;
    if (PM_TENSOR_MAX_RUN_ROWS * position == 2 * vector)
        most = common_power(outer | row, 2 * vector);
    run.rows = common_power(PM_TENSOR_MAX_RUN_ROWS, most / position);
    return run;
}

pm_tensor_run pm_tensor_find_run(const tensor_conv_parameters *p,
                                 const pm_tensor_implicit_gemm *gemm) {
    pm_tensor_run run = find_longest(p, gemm);
    /* column_at() deals the columns of four threads' runs to several fragments. One that may be
     * idle must not get those of two phases. */
    if (gemm->idle_share > 0)
        run.columns =
            common_power(p->phase_columns.value / 4 * (1 + run.trades_folds), run.columns);
    return run;
}
