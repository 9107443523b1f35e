/* Asks for a rectangle of a matrix a few cache lines at a time, between steps of arithmetic. All at
 * once, the requests would fill the core's queue and stall it. */
#ifndef PM_KERNELS_CPU_GEMM_PREFETCH_H
#define PM_KERNELS_CPU_GEMM_PREFETCH_H

#include "kernels/cpu/gemm_parameters.h"
#include "kernels/cpu/vector.h"

typedef struct prefetcher {
    GLOBAL const char *run;
    i64 pitch_bytes;
    i32 run_bytes;
    i32 runs_left;
    i32 at;
    i32 lines_per_step;
} prefetcher;

/* For `runs` runs of `length` elements, over `steps` steps. */
INLINE prefetcher start_prefetch(GLOBAL const element *first, i64 pitch, i32 runs, i32 length,
                                 i32 steps) {
    i32 bytes = length * (i32)sizeof(element) + (i32)((size_t)first % CPU_GEMM_LINE_BYTES);
    i32 lines = (bytes + CPU_GEMM_LINE_BYTES - 1) / CPU_GEMM_LINE_BYTES;
    runs = length > 0 ? runs : 0;
    prefetcher ahead = {
        (GLOBAL const char *)first,        pitch * (i64)sizeof(element), bytes, runs, 0,
        (runs * lines + steps - 1) / steps};
    return ahead;
}

INLINE void step_prefetch(prefetcher *ahead) {
    NO_UNROLL
    for (i32 i = ahead->lines_per_step; i > 0 && ahead->runs_left > 0; i--) {
        PREFETCH(ahead->run + ahead->at);
        ahead->at += CPU_GEMM_LINE_BYTES;
        if (ahead->at >= ahead->run_bytes) {
            ahead->at = 0;
            ahead->run += ahead->pitch_bytes;
            ahead->runs_left--;
        }
    }
}

#endif
