/* Moves growable structs across the API, whichever release the caller was compiled against. */
#ifndef PM_API_STRUCTS_H
#define PM_API_STRUCTS_H

#include <portmem/core.h>

/* Copies the caller's struct into ours. Fields that it lacks become zero, and fields that we lack
 * must be zero. NULL gives all zeros. */
portmem_status pm_struct_read(void *ours, size_t our_size, const void *theirs, const char *name);

/* Copies ours into the caller's, which keeps its size. Fields that we lack become zero. */
portmem_status pm_struct_write(void *theirs, const void *ours, size_t our_size, const char *name);

#define PM_STRUCT_READ(ours, theirs) pm_struct_read(ours, sizeof *(ours), theirs, #theirs)
#define PM_STRUCT_WRITE(theirs, ours) pm_struct_write(theirs, ours, sizeof *(ours), #theirs)

#endif
