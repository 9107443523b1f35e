#include "api/memory/recording.h"

#include "base/system.h"

#include <stdlib.h>

#define FIRST_CAPACITY 1024

static void grow(pm_recording *recording) {
    size_t capacity = recording->capacity ? recording->capacity * 2 : FIRST_CAPACITY;
    if (capacity > recording->limit)
        capacity = recording->limit;
    pm_pool_event *events = realloc(recording->events, capacity * sizeof *events);
    if (!events) {
        recording->is_cut_short = true;
        return;
    }
    recording->events = events;
    recording->capacity = capacity;
}

/* Pages that are mapped or unmapped side by side make one event. */
static bool extend_latest(pm_recording *recording, const pm_pool_event *event) {
    if (recording->count == 0 ||
        (event->action != PM_ACTION_MAP && event->action != PM_ACTION_UNMAP))
        return false;
    pm_pool_event *latest = pm_recording_at(recording, recording->count - 1);
    bool is_below = event->address + event->bytes == latest->address;
    if (latest->action != event->action ||
        (!is_below && latest->address + latest->bytes != event->address))
        return false;
    if (is_below)
        latest->address = event->address;
    latest->bytes += event->bytes;
    return true;
}

void pm_recording_add(pm_recording *recording, pm_pool_event event) {
    if (recording->limit == 0 || extend_latest(recording, &event))
        return;
    if (recording->count == recording->capacity && recording->capacity < recording->limit &&
        !recording->is_cut_short)
        grow(recording);
    if (recording->capacity == 0)
        return;
    event.microseconds = pm_system_microseconds();
    *pm_recording_at(recording, recording->count) = event;
    if (recording->count < recording->capacity)
        recording->count++;
    else
        recording->oldest = (recording->oldest + 1) % recording->capacity;
}
