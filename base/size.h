/* Sizes as people write and read them. */
#ifndef PM_BASE_SIZE_H
#define PM_BASE_SIZE_H

#include <portmem/core.h>
#include <stdbool.h>

/* A size as text for a message. It lives until the end of the enclosing block. */
#define PM_SIZE_TEXT(bytes) portmem_size_format(bytes, (char[PORTMEM_SIZE_TEXT_BYTES]){0})

/* Reads a size from the environment. An unset or empty variable leaves `bytes` alone. */
portmem_status pm_size_from_environment(const char *variable, uint64_t *bytes, bool *is_set);

#endif
