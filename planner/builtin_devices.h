/* The limits of well-known cards, to plan for one that is absent. */
#ifndef PM_PLANNER_BUILTIN_DEVICES_H
#define PM_PLANNER_BUILTIN_DEVICES_H

#include <portmem/device.h>

/* Fills all of `info`; its `id` is the name. An unknown name is an error that lists the others. */
portmem_status pm_builtin_device(const char *name, portmem_device_info *info);

/* The names: NVIDIA's cards, oldest first, then the others; NULL past the last. */
const char *pm_builtin_device_name(uint32_t index);

#endif
