/* Split-K: where a problem has too few tiles to fill the device, several blocks share each tile's
 * K. Each writes its partial sums to the workspace, and a later step adds them, always in one
 * order. */
#ifndef PM_KERNELS_COMMON_SPLIT_K_H
#define PM_KERNELS_COMMON_SPLIT_K_H

#include "kernels/common/epilogue_parameters.h"

#define SPLIT_K_THREADS 64
#define SPLIT_K_LOADS 8 /* that a thread has in flight */
#define SPLIT_K_RANK 5

/* A dimension of the output, and each tensor's stride along it. */
typedef struct split_k_dimension {
    i64 size;
    i64 partial_stride;
    i64 bias_stride;
    i64 residual_stride;
    i64 output_stride;
    fast_divisor divisor; /* the size, unless WIDE_INDICES */
    i32 unused;
} split_k_dimension;

typedef struct split_k_parameters {
    epilogue_parameters epilogue;
    split_k_dimension dimensions[SPLIT_K_RANK]; /* from the innermost out */
    /* A thread's outputs: one, or a quad that is aligned among the sums and dense in the output. */
    split_k_dimension own;
    i64 elements;
    i64 split_stride;
    i64 splits;
} split_k_parameters;

/* For a kernel that writes its partial sums as its registers hold them, and so has to read them
 * back itself. */
enum {
    PASS_WHOLE, /* sums all of K, and writes the output */
    PASS_SPLIT, /* sums a split of K, and writes the workspace */
    PASS_FINISH /* adds the splits, and writes the output */
};

#endif
