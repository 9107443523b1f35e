/* Small tensors spread over a huge buffer, of which only their own rows are touched. */
#ifndef TESTS_SUPPORT_CONV_FAR_VIEWS_H
#define TESTS_SUPPORT_CONV_FAR_VIEWS_H

#include <portmem/buffer.h>

/* Stretches each axis of the input and the output in turn over nearly all of `buffer`, and checks
 * every output. */
void check_far_views(portmem_buffer buffer);

/* The same for a buffer that is the host's `memory`, which is then read and written directly. */
void check_far_views_in_host(portmem_buffer buffer, char *memory);

#endif
