/* The linker puts these between the library and libc's allocator. */
#include "tests/faults/faults.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BLOCKS 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uintptr_t inverted; /* so that LeakSanitizer finds no pointer here */
    size_t bytes;
} blocks[MOST_BLOCKS];
static int64_t block_count, total_bytes;

int64_t host_blocks_held(void) {
    return block_count;
}

int64_t host_bytes_held(void) {
    return total_bytes;
}

static void *remember(void *memory, size_t bytes) {
    if (!memory)
        return NULL;
    pthread_mutex_lock(&lock);
    if (block_count == MOST_BLOCKS) {
        fprintf(stderr, "over %d blocks of host memory are held\n", MOST_BLOCKS);
        abort();
    }
    blocks[block_count].inverted = ~(uintptr_t)memory;
    blocks[block_count++].bytes = bytes;
    total_bytes += (int64_t)bytes;
    pthread_mutex_unlock(&lock);
    return memory;
}

/* What libc allocated for itself is not in the list. */
static void forget(uintptr_t address) {
    pthread_mutex_lock(&lock);
    for (int64_t i = block_count - 1; address && i >= 0; i--) {
        if (blocks[i].inverted == ~address) {
            total_bytes -= (int64_t)blocks[i].bytes;
            blocks[i] = blocks[--block_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

static bool fails(const char *function) {
    if (fault_of_call(function, true) == FAULT_NONE)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are the linker's */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(aligned_alloc) __real_aligned_alloc, __wrap_aligned_alloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(free) __real_free, __wrap_free;
__typeof__(strdup) __real_strdup, __wrap_strdup;
__typeof__(asprintf) __wrap_asprintf;

void *__wrap_malloc(size_t bytes) {
    return fails("malloc") ? NULL : remember(__real_malloc(bytes), bytes);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails("calloc") ? NULL : remember(__real_calloc(count, size), count * size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    return fails("aligned_alloc") ? NULL : remember(__real_aligned_alloc(alignment, bytes), bytes);
}

void *__wrap_realloc(void *memory, size_t bytes) {
    if (fails("realloc"))
        return NULL;
    forget((uintptr_t)memory);
    return remember(__real_realloc(memory, bytes), bytes);
}

void __wrap_free(void *memory) {
    forget((uintptr_t)memory);
    __real_free(memory);
}

char *__wrap_strdup(const char *text) {
    return fails("strdup") ? NULL : remember(__real_strdup(text), strlen(text) + 1);
}

int __wrap_asprintf(char **text, const char *format, ...) {
    if (fails("asprintf"))
        return -1;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        remember(*text, (size_t)length + 1);
    return length;
}
/* NOLINTEND(bugprone-reserved-identifier) */
