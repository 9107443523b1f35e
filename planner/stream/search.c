#include "planner/stream/search.h"

#include "base/arithmetic.h"

#include <math.h>

/* The model counts in something like seconds, but only ever compares cuts. */
#define COPY_BYTES_PER_SECOND 6e9 /* through the staging memory, by one thread */
#define RUN_SECONDS 3e-8          /* to start on each contiguous run of a box */
#define STEP_SECONDS 1e-4         /* to enqueue one, and for the device to fill and drain */
#define STALL_SECONDS 1e-4        /* more for each copy that the kernels must wait for */
#define SHARE_OF_PEAK 0.6
#define GPU_LANES_PER_MULTIPROCESSOR 128
#define ASSUMED_CLOCK_MHZ 2000
/* The share of a copy that costs time although kernels run meanwhile. */
#define OVERLAP_COST 0.2
/* Taking the whole budget has to save this share of the time. */
#define MEMORY_COST 0.01

#define MAX_SIZES 256
#define MAX_ROUNDS 8

typedef struct search {
    const pm_nest *nest;
    const pm_stream_limits *limits;
    /* The chunks worth trying for each loop, rising from 1 to all of it. */
    int64_t sizes[PM_NEST_LOOPS][MAX_SIZES];
    int size_count[PM_NEST_LOOPS];
    pm_cut best;
    double best_cost;
} search;

int64_t pm_cut_device_bytes(const pm_nest *nest, const pm_cut *cut,
                            const pm_stream_limits *limits) {
    int64_t total = 0;
    for (int array = 0; array < PM_NEST_ARRAYS; array++) {
        pm_traffic traffic = pm_cut_traffic(nest, cut, array);
        int64_t bytes = pm_saturating_mul(pm_ceil_div(traffic.box_bytes, limits->alignment_bytes),
                                          limits->alignment_bytes);
        if ((uint64_t)bytes > limits->device->max_allocation_bytes)
            return INT64_MAX;
        total = pm_saturating_add(total, pm_saturating_mul(bytes, traffic.buffers));
    }
    return total;
}

/* One unit is not always the least: its halo can be longer than the whole axis. */
pm_cut pm_cut_smallest(const pm_nest *nest, const pm_stream_limits *limits) {
    pm_cut best = {0};
    int64_t least = INT64_MAX;
    for (unsigned cut_loops = 0; cut_loops < 1u << nest->loop_count; cut_loops++) {
        pm_cut cut = {.buffering = PM_BUFFERING_SINGLE};
        for (int loop = 0; loop < nest->loop_count; loop++)
            cut.chunk[loop] = cut_loops >> loop & 1 ? 1 : nest->loops[loop].units;
        int64_t bytes = pm_cut_device_bytes(nest, &cut, limits);
        if (bytes < least || cut_loops == 0) {
            least = bytes;
            best = cut;
        }
    }
    return best;
}

static double multiply_adds_per_second(const pm_nest *nest, const portmem_device_info *device) {
    double lanes = device->kind == PORTMEM_DEVICE_CPU ? 2.0 * fmax(4, device->vector_width)
                                                      : GPU_LANES_PER_MULTIPROCESSOR;
    double clock = 1e6 * (device->clock_mhz ? device->clock_mhz : ASSUMED_CLOCK_MHZ);
    return SHARE_OF_PEAK * fmax(1, device->multiprocessors) * lanes * clock /
           (nest->element_bytes == sizeof(double) ? 2 : 1);
}

static double kernel_seconds(const search *s, const pm_cut *cut) {
    double seconds = s->nest->multiply_adds / multiply_adds_per_second(s->nest, s->limits->device);
    for (int i = 0; i < s->nest->loop_count; i++) {
        const pm_nest_loop *loop = &s->nest->loops[i];
        seconds *= (double)pm_cut_chunks(s->nest, cut, i) *
                   ((double)pm_round_up(cut->chunk[i], loop->granule) + loop->overhead) /
                   ((double)pm_round_up(loop->units, loop->granule) + loop->overhead);
    }
    return seconds;
}

static double copy_seconds(const pm_nest *nest, const pm_cut *cut, int array, int64_t box_bytes) {
    const pm_nest_array *a = &nest->arrays[array];
    double run_bytes = (double)nest->element_bytes;
    for (int i = a->rank - 1; i >= 0; i--) {
        int64_t size = pm_cut_box_size(nest, cut, &a->axes[i]);
        run_bytes *= (double)pm_max(1, size);
        if (size != a->axes[i].size)
            break;
    }
    return (double)box_bytes * (1 / COPY_BYTES_PER_SECOND + RUN_SECONDS / run_bytes);
}

static double cost_of(const search *s, const pm_cut *cut) {
    double alone = 0, overlapped = 0;
    for (int array = 0; array < PM_NEST_ARRAYS; array++) {
        pm_traffic traffic = pm_cut_traffic(s->nest, cut, array);
        double seconds = copy_seconds(s->nest, cut, array, traffic.box_bytes);
        /* No kernel runs during an input's first copy, or the output's last. */
        double hidden = traffic.buffers > 1 ? (double)(traffic.copies - 1) : 0;
        overlapped += seconds * hidden;
        alone += (seconds + STALL_SECONDS) * ((double)traffic.copies - hidden);
    }
    double kernels = kernel_seconds(s, cut);
    double seconds = alone + fmax(kernels, overlapped) + OVERLAP_COST * fmin(kernels, overlapped) +
                     STEP_SECONDS * (double)pm_cut_steps(s->nest, cut);
    double bytes = (double)pm_cut_device_bytes(s->nest, cut, s->limits);
    return seconds * (1 + MEMORY_COST * bytes / fmax(1, (double)s->limits->budget_bytes));
}

/* Equal parts, for counts of parts that rise by a fifth; each also in whole granules. */
static int list_sizes(const pm_nest_loop *loop, int64_t sizes[MAX_SIZES]) {
    int count = 0;
    for (int64_t parts = loop->units; count < MAX_SIZES - 2 && parts > 1;
         parts -= pm_max(1, parts / 6)) {
        int64_t size = pm_ceil_div(loop->units, parts);
        if (size > loop->granule / 2)
            size = pm_round_up(size, loop->granule);
        if (size < loop->units && (count == 0 || size > sizes[count - 1]))
            sizes[count++] = size;
    }
    sizes[count++] = loop->units;
    return count;
}

static bool fits(const search *s, const pm_cut *cut) {
    int64_t bytes = pm_cut_device_bytes(s->nest, cut, s->limits);
    return bytes < INT64_MAX && bytes <= s->limits->budget_bytes;
}

static void consider(search *s, const pm_cut *cut) {
    double cost = cost_of(s, cut);
    if (cost < s->best_cost) {
        s->best_cost = cost;
        s->best = *cut;
    }
}

/* Tries the cut with the two largest chunks of one loop that fit. */
static void consider_fitted(search *s, pm_cut cut, int loop) {
    int fitting = 0, too_large = s->size_count[loop];
    while (fitting < too_large) {
        int middle = (fitting + too_large) / 2;
        cut.chunk[loop] = s->sizes[loop][middle];
        if (fits(s, &cut))
            fitting = middle + 1;
        else
            too_large = middle;
    }
    for (int i = fitting - 1; i >= 0 && i >= fitting - 2; i--) {
        cut.chunk[loop] = s->sizes[loop][i];
        if (fits(s, &cut))
            consider(s, &cut);
    }
}

/* Tries every chunk of one loop: alone, and with each other loop giving or taking the memory. */
static void vary(search *s, int loop) {
    pm_cut cut = s->best;
    for (int i = 0; i < s->size_count[loop]; i++) {
        cut.chunk[loop] = s->sizes[loop][i];
        if (fits(s, &cut))
            consider(s, &cut);
        for (int other = 0; other < s->nest->loop_count; other++)
            if (other != loop && s->size_count[other] > 1)
                consider_fitted(s, cut, other);
    }
}

/* Halves chunks, each time where that is cheapest, until they fit. */
static pm_cut shrink_to_fit(const search *s, pm_cut cut) {
    while (!fits(s, &cut)) {
        pm_cut cheapest = cut;
        double least = INFINITY;
        for (int loop = 0; loop < s->nest->loop_count; loop++) {
            pm_cut halved = cut;
            halved.chunk[loop] = pm_ceil_div(cut.chunk[loop], 2);
            double cost = cut.chunk[loop] > 1 ? cost_of(s, &halved) : INFINITY;
            if (cost < least) {
                least = cost;
                cheapest = halved;
            }
        }
        if (isinf(least))
            break;
        cut = cheapest;
    }
    return cut;
}

static void descend_from(search *s, const pm_cut *start) {
    s->best_cost = INFINITY;
    if (!fits(s, start))
        return;
    consider(s, start);
    double before = INFINITY;
    for (int round = 0; round < MAX_ROUNDS && s->best_cost < before; round++) {
        before = s->best_cost;
        for (int loop = 0; loop < s->nest->loop_count; loop++)
            if (s->size_count[loop] > 1)
                vary(s, loop);
    }
}

pm_cut pm_cut_choose(const pm_nest *nest, const pm_stream_limits *limits) {
    search s = {.nest = nest, .limits = limits};
    pm_cut whole = {0}, smallest = pm_cut_smallest(nest, limits), best = smallest;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        s.size_count[loop] = list_sizes(&nest->loops[loop], s.sizes[loop]);
        whole.chunk[loop] = nest->loops[loop].units;
    }
    double best_cost = cost_of(&s, &best);
    for (int way = 0; way < PM_NEST_ORDERS * PM_BUFFERING_COUNT; way++) {
        whole.order = smallest.order = way % PM_NEST_ORDERS;
        whole.buffering = smallest.buffering = (pm_buffering)(way / PM_NEST_ORDERS);
        pm_cut shrunk = shrink_to_fit(&s, whole);
        descend_from(&s, fits(&s, &shrunk) ? &shrunk : &smallest);
        if (s.best_cost < best_cost) {
            best_cost = s.best_cost;
            best = s.best;
        }
    }
    return best;
}
