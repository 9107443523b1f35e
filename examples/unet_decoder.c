/* A two-level U-Net decoder on volumes of varying size, under a memory budget.
 *
 * The program owns the OpenCL context and queue, and runs a kernel of its own between portmem's
 * layers. Each level upsamples into one half of a concatenation, whose other half is the encoder's
 * skip connection; then it convolves and normalises. Nothing waits until the result is read. */
#include <CL/cl.h>
#include <portmem/opencl.h>
#include <portmem/portmem.h>
#include <stdio.h>
#include <stdlib.h>

#define LEVELS 2
#define BOTTOM_CHANNELS 16
#define BUDGET_BYTES (8 << 20)
#define MAX_PLATFORMS 16

/* Instance normalisation and ReLU, in place. For brevity one work-item takes a whole channel. */
static const char *normalise_source =
    "__kernel void normalise(__global float *x, int volume) {\n"
    "    x += get_global_id(0) * volume;\n"
    "    float mean = 0, variance = 0;\n"
    "    for (int i = 0; i < volume; i++) mean += x[i] / volume;\n"
    "    for (int i = 0; i < volume; i++) variance += (x[i] - mean) * (x[i] - mean) / volume;\n"
    "    for (int i = 0; i < volume; i++) x[i] = fmax((x[i] - mean) * rsqrt(variance + 1e-5f), "
    "0);\n"
    "}\n";

typedef struct decoder {
    cl_context native_context;
    cl_command_queue native_queue;
    cl_program program;
    cl_kernel normalise;
    portmem_context *context;
    portmem_queue *queue;
    portmem_operand up_weights[LEVELS], conv_weights[LEVELS];
} decoder;

/* One sample, channels-first. */
typedef struct features {
    portmem_operand data;
    int64_t channels, depth, height, width;
} features;

static void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

static void check(portmem_status status) {
    if (status != PORTMEM_OK)
        fail(portmem_last_error());
}

static void check_cl(cl_int code) {
    if (code != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", code);
        exit(1);
    }
}

static int64_t count_of(const features *f) {
    return f->channels * f->depth * f->height * f->width;
}

static float *host_floats(int64_t count) {
    float *values = malloc((size_t)count * sizeof *values);
    if (!values)
        fail("the host is out of memory");
    return values;
}

static portmem_operand allocate(const decoder *d, int64_t count, const char *tag) {
    portmem_operand operand = {0};
    check(portmem_buffer_allocate(d->queue, (uint64_t)count * sizeof(float), tag, &operand.buffer));
    return operand;
}

/* Stands in for trained weights, and for the encoder. */
static portmem_operand fill(const decoder *d, portmem_operand to, int64_t count) {
    float *values = host_floats(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i * i % 101 - 50) / 50;
    check(portmem_buffer_write(d->queue, to, values, (uint64_t)count * sizeof *values));
    free(values);
    return to;
}

static cl_device_id first_device(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_device_id device = NULL;
    cl_uint count = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS)
            return device;
    fail("there is no OpenCL device");
    return NULL;
}

static decoder open_decoder(void) {
    decoder d;
    cl_device_id device = first_device();
    cl_int code;
    d.native_context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    check_cl(code);
    d.native_queue = clCreateCommandQueue(d.native_context, device, 0, &code);
    check_cl(code);
    d.program = clCreateProgramWithSource(d.native_context, 1, &normalise_source, NULL, &code);
    check_cl(code);
    check_cl(clBuildProgram(d.program, 1, &device, NULL, NULL, NULL));
    d.normalise = clCreateKernel(d.program, "normalise", &code);
    check_cl(code);

    portmem_context_options options = PORTMEM_CONTEXT_OPTIONS(.budget_bytes = BUDGET_BYTES);
    check(portmem_opencl_context_adopt(d.native_context, device, &options, &d.context));
    check(portmem_opencl_queue_wrap(d.context, d.native_queue, &d.queue));
    for (int level = 0; level < LEVELS; level++) {
        int64_t channels = BOTTOM_CHANNELS >> level, filters = channels * channels / 2;
        d.up_weights[level] = fill(&d, allocate(&d, filters * 8, "weights"), filters * 8);
        d.conv_weights[level] = fill(&d, allocate(&d, filters * 27, "weights"), filters * 27);
    }
    return d;
}

static void close_decoder(decoder *d) {
    portmem_context_destroy(d->context); /* and its queues and buffers */
    clReleaseKernel(d->normalise);
    clReleaseProgram(d->program);
    clReleaseCommandQueue(d->native_queue);
    clReleaseContext(d->native_context);
}

static void normalise(const decoder *d, const features *f) {
    cl_mem memory;
    cl_int volume = (cl_int)(count_of(f) / f->channels);
    size_t channels = (size_t)f->channels;
    check(portmem_opencl_buffer_get_sub_buffer(d->context, f->data.buffer, &memory));
    check_cl(clSetKernelArg(d->normalise, 0, sizeof(cl_mem), (void *)&memory));
    check_cl(clSetKernelArg(d->normalise, 1, sizeof volume, &volume));
    check_cl(clEnqueueNDRangeKernel(d->native_queue, d->normalise, 1, NULL, &channels, &(size_t){1},
                                    0, NULL, NULL));
}

/* Halves the channels and doubles the size. A buffer is freed as soon as its last use is enqueued,
 * and the one-call forms take only the workspace that the budget still has. */
static features decode_level(const decoder *d, int level, features x) {
    features y = {{0}, x.channels / 2, 2 * x.depth, 2 * x.height, 2 * x.width};
    portmem_operand joined = allocate(d, 2 * count_of(&y), "concatenation");
    fill(d, (portmem_operand){joined.buffer, (uint64_t)count_of(&y) * sizeof(float)}, count_of(&y));

    portmem_conv_transpose_desc up =
        PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = 3, .batch = 1, .in_channels = x.channels,
                                    .out_channels = y.channels,
                                    .input_size = {x.depth, x.height, x.width},
                                    .kernel_size = {2, 2, 2}, .stride = {2, 2, 2});
    check(portmem_conv_transpose(d->queue, &up, NULL,
                                 &PORTMEM_CONV_TRANSPOSE_ARGS(.input = x.data,
                                                              .weight = d->up_weights[level],
                                                              .output = joined)));
    check(portmem_buffer_free(d->queue, x.data.buffer));

    y.data = allocate(d, count_of(&y), "features");
    portmem_conv_desc conv =
        PORTMEM_CONV_DESC(.spatial_rank = 3, .batch = 1, .in_channels = 2 * y.channels,
                          .out_channels = y.channels, .input_size = {y.depth, y.height, y.width},
                          .kernel_size = {3, 3, 3}, .padding_begin = {1, 1, 1},
                          .padding_end = {1, 1, 1});
    check(portmem_conv(
        d->queue, &conv, NULL,
        &PORTMEM_CONV_ARGS(.input = joined, .weight = d->conv_weights[level], .output = y.data)));
    check(portmem_buffer_free(d->queue, joined.buffer));
    normalise(d, &y);
    return y;
}

static void decode(const decoder *d, int64_t depth, int64_t height, int64_t width) {
    features f = {{0}, BOTTOM_CHANNELS, depth, height, width};
    f.data = fill(d, allocate(d, count_of(&f), "features"), count_of(&f));
    for (int level = 0; level < LEVELS; level++)
        f = decode_level(d, level, f);

    float *result = host_floats(count_of(&f));
    check(portmem_buffer_read(d->queue, result, f.data, (uint64_t)count_of(&f) * sizeof *result));
    check(portmem_buffer_free(d->queue, f.data.buffer));
    double checksum = 0;
    for (int64_t i = 0; i < count_of(&f); i++)
        checksum += result[i] * (double)(i % 7 - 3);
    free(result);
    printf("%dx%dx%d: checksum %.3f\n", (int)f.depth, (int)f.height, (int)f.width, checksum);
}

int main(void) {
    decoder d = open_decoder();
    decode(&d, 4, 6, 16);
    decode(&d, 6, 10, 20);
    decode(&d, 3, 5, 17);
    decode(&d, 7, 9, 22);

    portmem_pool_stats stats = PORTMEM_POOL_STATS();
    check(portmem_pool_get_stats(d.context, &stats));
    printf("peak: %llu bytes of a budget of %llu\n", (unsigned long long)stats.peak_reserved_bytes,
           (unsigned long long)stats.budget_bytes);
    close_decoder(&d);
    return 0;
}
