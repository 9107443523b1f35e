#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[PM_MESSAGE_BYTES];

void pm_set_error(const char *format, ...) {
    char message[PM_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *portmem_last_error(void) {
    return last_error;
}

void pm_log(const pm_logger *logger, portmem_log_level level, const char *format, ...) {
    if (!logger->callback)
        return;
    char message[PM_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->callback(logger->user_data, level, message);
}
