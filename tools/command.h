/* A command of the tool. */
#ifndef TOOLS_COMMAND_H
#define TOOLS_COMMAND_H

#include "tools/options.h"

#include <jansson.h>

typedef struct command {
    const char *verb;
    const char *subject; /* the second word, or NULL */
    const char *operand; /* the name of a required argument, or NULL */
    const char *summary;
    const char *example;
    const option_id *accepted;
    /* Fills `result`, which --json prints even after a failure, and prints its text with say(). */
    exit_status (*run)(const options *given, json_t *result);
} command;

extern const command devices_command;
extern const command run_conv_transpose_command;
extern const command bench_conv_transpose_command;
extern const command run_conv_command;
extern const command run_gemm_command;
extern const command bench_conv_command;
extern const command bench_gemm_command;
extern const command replay_command;
extern const command occupancy_command;
extern const command report_conv_transpose_command;
extern const command report_conv_command;
extern const command report_gemm_command;
extern const command tune_conv_transpose_command;
extern const command tune_conv_command;
extern const command tune_gemm_command;

#endif
