#include "tools/printing.h"

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool is_silent;

void silence_text(void) {
    is_silent = true;
}

void say(const char *format, ...) {
    if (is_silent)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

json_t *text_to_json(const char *text) {
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127)
            *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

void put_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, text_to_json(text));
}

void put_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key,
                        count <= INT64_MAX ? json_integer((json_int_t)count)
                                           : json_real((double)count));
}

void put_known(json_t *object, const char *key, int64_t count) {
    json_object_set_new(object, key, count >= 0 ? json_integer(count) : json_null());
}

void put_flag(json_t *object, const char *key, bool value) {
    json_object_set_new(object, key, json_boolean(value));
}

void put_real(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, isfinite(value) ? json_real(value) : json_null());
}
