/* Compiled kernels on disk, shared by threads and processes.
 *
 * The folder is kernels/ below $PORTMEM_CACHE_DIR, else $XDG_CACHE_HOME/portmem, else
 * ~/.cache/portmem. It holds at most $PORTMEM_CACHE_SIZE, by default 256 MiB, and the entries that
 * were used longest ago go first. The cache only saves time, so no trouble with it is an error: a
 * damaged entry is a miss, and what cannot be stored is logged. */
#ifndef PM_BASE_DISK_CACHE_H
#define PM_BASE_DISK_CACHE_H

#include "base/error.h"

#include <stdbool.h>

/* The path of `name` beside kernels/. False if there is no such place. */
bool pm_cache_path(const char *name, char *path, size_t size);

/* What was stored under exactly this key, which the caller frees; or NULL. */
void *pm_disk_cache_load(const char *key, size_t *bytes, const pm_logger *logger);

void pm_disk_cache_store(const char *key, const void *value, size_t bytes, const pm_logger *logger);

#endif
