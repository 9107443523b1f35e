#include "tests/faults/faults.h"

#include <stdatomic.h>
#include <stddef.h>

static _Atomic fault_kind planned;
static _Atomic int64_t successes_left;
static _Atomic(const char *) struck;

void fault_plan(fault_kind kind, int64_t successes) {
    planned = kind;
    successes_left = successes;
    struck = NULL;
}

const char *fault_struck(void) {
    return struck;
}

fault_kind fault_of_call(const char *function, bool is_host) {
    fault_kind kind = planned;
    if (kind == FAULT_NONE || is_host != (kind == FAULT_HOST_ONCE || kind == FAULT_HOST_FOR_GOOD))
        return FAULT_NONE;
    int64_t left = successes_left--;
    if (left == 0)
        struck = function;
    bool lasts =
        kind == FAULT_HOST_FOR_GOOD || kind == FAULT_DEVICE_LOST || kind == FAULT_DRIVER_GONE;
    return left == 0 || (left < 0 && lasts) ? kind : FAULT_NONE;
}

fault_kind fault_of_release(void) {
    return planned == FAULT_DRIVER_GONE ? fault_of_call("a release", false) : FAULT_NONE;
}
