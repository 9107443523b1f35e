/* Device buffers and copies. These calls are thread-safe. */
#ifndef PORTMEM_BUFFER_H
#define PORTMEM_BUFFER_H

#include <portmem/context.h>

/* A handle, not an address: one that is stale or another context's is refused. 0 is no buffer. */
typedef uint64_t portmem_buffer;

/* A place in a buffer. This struct never grows. */
typedef struct portmem_operand {
    portmem_buffer buffer;
    uint64_t offset_bytes;
} portmem_operand;

/* Takes memory from the context's pool, for work on `queue` from now on. It is aligned to 256
 * bytes, and its contents are undefined. Size 0 is valid. `tag` names the memory's purpose in
 * reports, and may be NULL. */
PORTMEM_API portmem_status portmem_buffer_allocate(portmem_queue *queue, uint64_t size_bytes,
                                                   const char *tag, portmem_buffer *buffer);

/* Ends the handle at once, and gives the memory back after the work that is now on `queue`. A
 * wrapped buffer's memory stays its owner's. Buffer 0 is allowed. */
PORTMEM_API portmem_status portmem_buffer_free(portmem_queue *queue, portmem_buffer buffer);

/* The size that the buffer was allocated or wrapped with. */
PORTMEM_API portmem_status portmem_buffer_get_size(portmem_context *context, portmem_buffer buffer,
                                                   uint64_t *size_bytes);

/* Copies between host and device after the queue's earlier work, and waits for the copy. */
PORTMEM_API portmem_status portmem_buffer_write(portmem_queue *queue, portmem_operand destination,
                                                const void *source, uint64_t size_bytes);
PORTMEM_API portmem_status portmem_buffer_read(portmem_queue *queue, void *destination,
                                               portmem_operand source, uint64_t size_bytes);

/* The same without the wait: leave the host memory alone until the queue has passed the copy. On
 * CUDA the copy overlaps other work only if that memory is from portmem_host_allocate(). */
PORTMEM_API portmem_status portmem_buffer_write_async(portmem_queue *queue,
                                                      portmem_operand destination,
                                                      const void *source, uint64_t size_bytes);
PORTMEM_API portmem_status portmem_buffer_read_async(portmem_queue *queue, void *destination,
                                                     portmem_operand source, uint64_t size_bytes);

/* Enqueues a copy on the device. The two ranges must not overlap. */
PORTMEM_API portmem_status portmem_buffer_copy(portmem_queue *queue, portmem_operand destination,
                                               portmem_operand source, uint64_t size_bytes);

/* Host memory for fast copies: pinned on CUDA. It is outside the budget. Free it, once its copies
 * are done, before the context is destroyed. */
PORTMEM_API portmem_status portmem_host_allocate(portmem_context *context, uint64_t size_bytes,
                                                 void **pointer);
PORTMEM_API void portmem_host_free(portmem_context *context, void *pointer);

#endif
