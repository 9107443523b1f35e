/* The kernels of a `ptxas -v` log, as nvcc prints it with -Xptxas -v or --resource-usage. */
#ifndef TOOLS_OCCUPANCY_PTXAS_LOG_H
#define TOOLS_OCCUPANCY_PTXAS_LOG_H

#include "tools/failure.h"

typedef struct logged_kernel {
    const char *name;
    uint32_t architecture; /* 86 is sm_86; 0 if the log does not say */
    uint32_t registers;
    int64_t barriers;    /* -1 if the log does not say */
    int64_t spill_bytes; /* stored; likewise */
    uint64_t shared_bytes;
} logged_kernel;

typedef struct ptxas_log {
    char *text; /* holds the names */
    logged_kernel *kernels;
    size_t count;
} ptxas_log;

/* Gives at least one kernel, or fails. Whatever it returns, the log must be closed. */
exit_status ptxas_log_read(const char *path, ptxas_log *log);
void ptxas_log_close(ptxas_log *log);

/* Keeps the kernels whose name contains `part`, unless it is NULL; and of each kernel's builds, the
 * one nearest to the device's capability, an older before a newer. */
exit_status ptxas_log_select(ptxas_log *log, const char *part, uint32_t capability);

#endif
