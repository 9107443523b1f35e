#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number after `label` at the start of a line, or 0. */
static uint64_t read_figure(const char *path, const char *label) {
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    uint64_t figure = 0;
    char line[128];
    while (figure == 0 && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            figure = strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return figure;
}

uint64_t pm_system_available_memory(void) {
    uint64_t available = read_figure("/proc/meminfo", "MemAvailable:") * 1024;
    uint64_t group_limit = read_figure("/sys/fs/cgroup/memory.max", "");
    uint64_t group_used = read_figure("/sys/fs/cgroup/memory.stat", "anon ");
    if (group_limit > group_used && group_limit - group_used < available)
        return group_limit - group_used;
    return available;
}
