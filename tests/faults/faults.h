/* Makes the library's host allocations and driver calls fail, and counts what it holds. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_HOST_ONCE,
    FAULT_HOST_FOR_GOOD,
    FAULT_DRIVER_ERROR,     /* once */
    FAULT_DRIVER_NO_MEMORY, /* once */
    FAULT_DEVICE_LOST,      /* for good, but releasing still works */
    FAULT_DRIVER_GONE       /* for good, releasing too: what the driver holds is lost */
} fault_kind;

/* The fault strikes after `successes` more calls of its kind. */
void fault_plan(fault_kind kind, int64_t successes);

/* The function that it struck first; NULL if none yet. */
const char *fault_struck(void);

/* For the wrappers: what, if anything, befalls this call. */
fault_kind fault_of_call(const char *function, bool is_host);
fault_kind fault_of_release(void);

/* host.c: what the library has allocated, and not freed. */
int64_t host_blocks_held(void);
int64_t host_bytes_held(void);

/* opencl.c or cuda.c */
void driver_watch(void);
int64_t driver_objects_held(void);

#endif
