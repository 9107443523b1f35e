/* `portmem bench`, for any operator. */
#ifndef TOOLS_BENCH_H
#define TOOLS_BENCH_H

#include "tools/command.h"
#include "tools/operation.h"

exit_status bench_operation(const operation *op, const options *given, json_t *result);

#endif
