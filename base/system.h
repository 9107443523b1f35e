/* All of the library's calls to Linux, beyond C11 and POSIX threads. */
#ifndef PM_BASE_SYSTEM_H
#define PM_BASE_SYSTEM_H

#include <stdint.h>

/* The host memory that can be taken without swapping, within the process's control group. 0 if
 * unknown. */
uint64_t pm_system_available_memory(void);

#endif
