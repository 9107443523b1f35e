#include "tools/failure.h"

#include <stdarg.h>
#include <stdio.h>

static char messages[2][4096];
static int current;

void set_failure(const char *format, ...) {
    current = !current;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(messages[current], sizeof messages[current], format, arguments);
    va_end(arguments);
}

const char *failure_message(void) {
    return messages[current];
}
