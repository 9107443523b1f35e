/* What `report` and `tune` need of an operator. */
#ifndef TOOLS_OPERATION_H
#define TOOLS_OPERATION_H

#include "tools/conv/layer.h"
#include "tools/gemm/product.h"
#include "tools/table.h"

#define MAX_TENSORS 4

typedef union problem {
    layer layer;
    product product;
} problem;

typedef struct tensor {
    const char *name;
    uint64_t bytes;
} tensor;

typedef struct problem_summary {
    char text[CELL_BYTES];
    portmem_dtype type;
    int64_t batch;
    tensor tensors[MAX_TENSORS]; /* in the order of their allocation, the output last */
    int tensor_count;
    bool has_column_buffer;
    uint64_t column_buffer_bytes;
} problem_summary;

typedef struct operation {
    exit_status (*read)(const options *given, problem *p);
    problem_summary (*summarize)(const problem *p);
    /* Fails if the problem grows too large to describe. */
    portmem_status (*set_batch)(problem *p, int64_t batch);
    portmem_status (*plan)(const problem *p, portmem_context *context,
                           const portmem_plan_options *plan_options, portmem_plan **plan);
    /* Allocates, plans, and fills the inputs with random data. */
    exit_status (*load)(problem *p, job *j, portmem_operand *output);
    job_enqueue *enqueue;
    /* Compares outputs of a loaded problem with double precision. */
    exit_status (*sample)(const problem *p, const job *j, sample_check *check);
} operation;

extern const operation conv_transpose_operation;
extern const operation gemm_operation;

#endif
