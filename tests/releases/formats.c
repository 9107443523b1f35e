/* `formats write` leaves a sample of each of the library's formats in $PORTMEM_CACHE_DIR, and
 * `formats read` checks that those found there still mean the same. */
#include "base/disk_cache.h"
#include "base/system.h"
#include "planner/tuning.h"

#include <portmem/portmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL_KEY "sample"
#define KERNEL "the code of a kernel"

static const pm_logger silent;
static const pm_tuning_record record = {
    .key = {"cuda Sample, 2 multiprocessors", "CUDA 13.0", "a class of problems"},
    .tile_count = 2,
    .tiles = {"fast", "slow"},
    .engine = PORTMEM_ENGINE_SIMT,
};

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "%s failed. %s\n", what, portmem_last_error());
        exit(1);
    }
}

static const char *path_of(const char *name) {
    static char path[PM_PATH_BYTES];
    require(pm_cache_path(name, path, sizeof path), "finding the folder");
    return path;
}

static int write_text(void *file, const char *text, size_t length) {
    return fwrite(text, 1, length, file) != length;
}

/* Its peak is 3000 live bytes. */
static void write_trace(void) {
    portmem_device_info card = PORTMEM_DEVICE_INFO();
    portmem_context *context = NULL;
    portmem_buffer first, second;
    FILE *file = fopen(path_of("trace.csv"), "we");
    require(file && !portmem_device_get_builtin("h100", &card) &&
                !portmem_context_create_simulated(
                    &card, &PORTMEM_CONTEXT_OPTIONS(.record_events = 16), &context),
            "making a context");
    portmem_queue *queue = portmem_context_queue(context);
    require(!portmem_buffer_allocate(queue, 1000, "a \"quoted\", tag", &first) &&
                !portmem_buffer_allocate(queue, 2000, NULL, &second) &&
                !portmem_buffer_free(queue, first) &&
                !portmem_buffer_allocate(queue, 500, "last", &first) &&
                !portmem_pool_export(context, PORTMEM_EXPORT_TRACE, write_text, file) &&
                fclose(file) == 0,
            "writing a trace");
    portmem_context_destroy(context);
}

static void write_samples(void) {
    char text[PM_MAX_RECORD_BYTES];
    require(pm_system_file_replace(path_of("tuning.txt"), text, pm_tuning_write(&record, text)),
            "writing a tuning record");
    pm_disk_cache_store(KERNEL_KEY, KERNEL, sizeof KERNEL, &silent);
    write_trace();
}

static void read_samples(void) {
    size_t bytes = 0;
    char *text = pm_system_file_read(path_of("tuning.txt"), PM_MAX_RECORD_BYTES, &bytes);
    require(text, "opening the tuning record");
    text[bytes] = '\0';
    const char *cursor = text;
    pm_tuning_record found;
    require(pm_tuning_read(&cursor, &found) == PORTMEM_OK &&
                memcmp(&found, &record, sizeof record) == 0,
            "reading the tuning record");
    free(text);

    char *kernel = pm_disk_cache_load(KERNEL_KEY, &bytes, &silent);
    require(kernel && bytes == sizeof KERNEL && memcmp(kernel, KERNEL, bytes) == 0,
            "reading the cached kernel");
    free(kernel);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "write") == 0)
        write_samples();
    else
        read_samples();
    return 0;
}
