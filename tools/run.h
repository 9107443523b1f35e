/* `portmem run`, for any operator. */
#ifndef TOOLS_RUN_H
#define TOOLS_RUN_H

#include "tools/array.h"
#include "tools/command.h"
#include "tools/input_file.h"
#include "tools/operation.h"

/* What an operator makes of its options and files. */
typedef struct run_setup {
    problem problem;
    input_file files[MAX_TENSORS];
    int file_count;
    struct {
        const char *tensor;
        array values; /* with its axes in the tensor's order */
    } loads[MAX_TENSORS];
    int load_count;
    array output;             /* the file's type and shape */
    int output_trailing_axes; /* if above 0, the tensor has the axis before these as its last */
} run_setup;

/* Maps the .npy file that an option names, until the run ends. Without the option, no data. */
exit_status run_open(run_setup *setup, const options *given, option_id id, array *values);
void run_load(run_setup *setup, const char *tensor_name, array values);

exit_status run_operation(const operation *op,
                          exit_status (*read)(const options *given, run_setup *setup),
                          const options *given, json_t *result);

#endif
