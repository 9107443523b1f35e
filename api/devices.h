/* Chooses and opens a device. */
#ifndef PM_API_DEVICES_H
#define PM_API_DEVICES_H

#include "backends/backend.h"

/* `name` is as in portmem_context_options. */
portmem_status pm_device_open(const char *name, const pm_logger *logger, pm_device **device);

#endif
