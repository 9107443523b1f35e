/* A transposed convolution across MPI ranks:
 *
 *     mpirun -n 4 mpi_slabs x.npy w.npy y.npy STRIDE PADDING OUTPUT_PADDING
 *
 * Each rank takes a device and a slab of the output. It reads the input that its slab needs, halo
 * included, streams it through the device, and writes the slab. So ranks exchange no data. */
#include "npy_header.h"

#include <errno.h>
#include <limits.h>
#include <mpi.h>
#include <portmem/portmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct array_file {
    const char *path;
    MPI_File file;
    npy_header header;
} array_file;

/* A box of an array, packed in memory. */
typedef struct box {
    int begin[NPY_MAX_RANK];
    int size[NPY_MAX_RANK];
    uint64_t bytes;
    float *values;
} box;

/* The output has this name until every rank has written its slab. */
static char unfinished[PATH_MAX];

static _Noreturn void fail(const char *subject, const char *problem) {
    fprintf(stderr, "mpi_slabs: %s: %s\n", subject, problem);
    unlink(unfinished);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void end_by_signal(int signal_number) {
    unlink(unfinished);
    _exit(EXIT_FAILURE);
}

static void check(portmem_status status) {
    if (status != PORTMEM_OK)
        fail(portmem_status_name(status), portmem_last_error());
}

static void check_file(const array_file *array, int code) {
    if (code == MPI_SUCCESS)
        return;
    char message[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, message, &length);
    fail(array->path, message);
}

static int64_t read_number(const char *text, int64_t least) {
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < least)
        fail(text, least ? "not a whole number above 0" : "not a whole number");
    return value;
}

static array_file open_input(const char *path) {
    array_file array = {.path = path};
    char text[NPY_HEADER_BYTES] = "";
    MPI_Offset bytes;
    check_file(&array,
               MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &array.file));
    check_file(&array, MPI_File_get_size(array.file, &bytes));
    check_file(&array,
               MPI_File_read_at(array.file, 0, text, sizeof text - 1, MPI_CHAR, MPI_STATUS_IGNORE));
    if (!npy_header_parse(text, &array.header) || array.header.rank < 3)
        fail(path, "not a .npy file of float32 in C order, with 3 to 5 axes");
    bytes -= array.header.data_start;
    for (int i = 0; i < array.header.rank; i++)
        bytes /= array.header.shape[i];
    if (bytes < (MPI_Offset)sizeof(float))
        fail(path, "the file is truncated");
    return array;
}

/* It has every sample and channel. */
static box make_box(const array_file *array, const int64_t *begin, const int64_t *size,
                    uint64_t bytes) {
    box made = {.size = {array->header.shape[0], array->header.shape[1]}, .bytes = bytes};
    for (int i = 2; i < array->header.rank; i++) {
        made.begin[i] = (int)begin[i - 2];
        made.size[i] = (int)size[i - 2];
    }
    made.values = malloc(bytes + 1);
    if (!made.values)
        fail(array->path, "this rank's part does not fit in memory; use more ranks");
    return made;
}

static MPI_Datatype subarray(int rank, const int *shape, const int *size, const int *begin) {
    MPI_Datatype type;
    MPI_Type_create_subarray(rank, shape, size, begin, MPI_ORDER_C, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Every rank calls this, also with an empty box. It closes the file. */
static void transfer(array_file *array, const box *part, bool is_write) {
    const npy_header *header = &array->header;
    static const int origin[NPY_MAX_RANK];
    int count = part->bytes > 0;
    const int *size = count ? part->size : header->shape;
    MPI_Datatype in_file =
        subarray(header->rank, header->shape, size, count ? part->begin : origin);
    MPI_Datatype in_memory = subarray(header->rank, size, size, origin);
    check_file(array, MPI_File_set_view(array->file, header->data_start, MPI_FLOAT, in_file,
                                        "native", MPI_INFO_NULL));
    MPI_Status status;
    MPI_Count moved;
    check_file(array, is_write
                          ? MPI_File_write(array->file, part->values, count, in_memory, &status)
                          : MPI_File_read(array->file, part->values, count, in_memory, &status));
    MPI_Get_elements_x(&status, MPI_FLOAT, &moved);
    if (count && (uint64_t)moved * sizeof(float) != part->bytes)
        fail(array->path, is_write ? "cannot write all of it; is the disk full?" : "cut short");
    if (is_write)
        check_file(array, MPI_File_sync(array->file));
    check_file(array, MPI_File_close(&array->file));
    MPI_Type_free(&in_file);
    MPI_Type_free(&in_memory);
}

static void write_output(array_file *array, const box *slab, int rank) {
    int owner = (int)getpid();
    MPI_Bcast(&owner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(unfinished, sizeof unfinished, "%s.%d.partial", array->path, owner);
    signal(SIGINT, end_by_signal);
    signal(SIGTERM, end_by_signal);
    signal(SIGXFSZ, SIG_IGN);
    check_file(array, MPI_File_open(MPI_COMM_WORLD, unfinished, MPI_MODE_WRONLY | MPI_MODE_CREATE,
                                    MPI_INFO_NULL, &array->file));
    char text[NPY_HEADER_BYTES];
    npy_header_format(&array->header, text);
    if (rank == 0)
        check_file(array, MPI_File_write_at(array->file, 0, text, sizeof text, MPI_CHAR,
                                            MPI_STATUS_IGNORE));
    transfer(array, slab, true);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && rename(unfinished, array->path) != 0)
        fail(array->path, strerror(errno));
}

static portmem_conv_transpose_desc describe(const npy_header *x, const npy_header *w,
                                            char **geometry) {
    if (x->rank != w->rank || x->shape[1] != w->shape[0])
        fail("the shapes", "they must be (N, Cin, sizes) and (Cin, Cout, kernel sizes)");
    portmem_conv_transpose_desc layer =
        PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = x->rank - 2, .batch = x->shape[0],
                                    .in_channels = x->shape[1], .out_channels = w->shape[1]);
    for (int i = 0; i < layer.spatial_rank; i++) {
        layer.input_size[i] = x->shape[2 + i];
        layer.kernel_size[i] = w->shape[2 + i];
        layer.stride[i] = read_number(geometry[0], 1);
        layer.padding_begin[i] = layer.padding_end[i] = read_number(geometry[1], 0);
        layer.output_padding[i] = read_number(geometry[2], 0);
    }
    return layer;
}

/* Slabs keep whole rows, and start at multiples of the stride, so that they share their kernels. A
 * rank that gets none has an empty batch. */
static void take_slab(portmem_conv_transpose_desc *layer, const int64_t *output_size, int rank,
                      int ranks) {
    int axis = layer->spatial_rank == 3 && output_size[1] > output_size[0];
    int64_t stride = layer->stride[axis] ? layer->stride[axis] : 1;
    int64_t periods = (output_size[axis] + stride - 1) / stride;
    int64_t begin = periods * rank / ranks * stride, end = periods * (rank + 1) / ranks * stride;
    if (begin == end) {
        layer->batch = 0;
        return;
    }
    layer->window_begin[axis] = begin;
    layer->window_size[axis] = (end < output_size[axis] ? end : output_size[axis]) - begin;
}

/* The ranks of one machine take its devices in turn, and share out a device's memory. */
static portmem_context *open_device(uint64_t *budget_bytes) {
    MPI_Comm machine;
    int rank, ranks;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &rank);
    MPI_Comm_size(machine, &ranks);
    MPI_Comm_free(&machine);

    const char *named = getenv("PORTMEM_DEVICE");
    portmem_backend backend = PORTMEM_BACKEND_CUDA;
    uint32_t devices = 1;
    char name[32];
    if (!named || !*named) {
        if (portmem_device_count(backend, &devices) != PORTMEM_OK)
            check(portmem_device_count(backend = PORTMEM_BACKEND_OPENCL, &devices));
        snprintf(name, sizeof name, "%s:%u", portmem_backend_name(backend),
                 (uint32_t)rank % devices);
        named = name;
    }
    portmem_context *context;
    check(portmem_context_create(&PORTMEM_CONTEXT_OPTIONS(.device = named), &context));
    check(portmem_pool_get_largest_block(portmem_context_queue(context), budget_bytes));
    uint32_t sharers = ((uint32_t)ranks + devices - 1) / devices;
    *budget_bytes = (*budget_bytes + sharers - 1) / sharers;
    return context;
}

static void compute(const portmem_conv_transpose_desc *layer,
                    const portmem_conv_stream_args *args) {
    uint64_t budget_bytes;
    portmem_context *context = open_device(&budget_bytes);
    portmem_stream_plan *plan;
    check(portmem_conv_transpose_stream_plan(context, layer, NULL, budget_bytes, &plan));
    check(portmem_conv_transpose_stream_run(plan, portmem_context_queue(context), args));
    portmem_stream_plan_destroy(plan);
    portmem_context_destroy(context);
}

static void report(const portmem_conv_transpose_sizes *whole, uint64_t own_bytes, int rank,
                   int ranks) {
    uint64_t read_bytes = 0;
    MPI_Reduce(&own_bytes, &read_bytes, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    uint64_t halo_bytes = read_bytes > whole->input_bytes ? read_bytes - whole->input_bytes : 0;
    if (rank == 0)
        printf("%d ranks read %llu bytes of input and wrote %llu; the halo is %.2f%% of that\n",
               ranks, (unsigned long long)read_bytes, (unsigned long long)whole->output_bytes,
               100 * (double)halo_bytes / (double)(read_bytes + whole->output_bytes));
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 7)
        fail("usage", "mpi_slabs x.npy w.npy y.npy STRIDE PADDING OUTPUT_PADDING");
    array_file x = open_input(argv[1]), w = open_input(argv[2]);

    portmem_conv_transpose_desc layer = describe(&x.header, &w.header, argv + 4);
    portmem_conv_transpose_sizes whole = PORTMEM_CONV_TRANSPOSE_SIZES(), own = whole;
    check(portmem_conv_transpose_get_sizes(&layer, &whole));
    take_slab(&layer, whole.output_size, rank, ranks);
    check(portmem_conv_transpose_get_sizes(&layer, &own));

    array_file y = {
        .path = argv[3],
        .header = {x.header.rank, {x.header.shape[0], w.header.shape[1]}, NPY_HEADER_BYTES}};
    for (int i = 0; i < layer.spatial_rank; i++)
        y.header.shape[2 + i] = (int)whole.output_size[i];
    box input = make_box(&x, own.input_begin, own.input_size, own.input_bytes);
    box weight = make_box(&w, (int64_t[3]){0}, layer.kernel_size, own.weight_bytes);
    box output = make_box(&y, layer.window_begin, own.output_size, own.output_bytes);

    transfer(&x, &input, false);
    transfer(&w, &weight, false);
    compute(&layer, &PORTMEM_CONV_STREAM_ARGS(.input = input.values, .weight = weight.values,
                                              .output = output.values));
    write_output(&y, &output, rank);
    report(&whole, own.input_bytes, rank, ranks);

    free(input.values);
    free(weight.values);
    free(output.values);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
