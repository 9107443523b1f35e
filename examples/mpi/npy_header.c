#include "npy_header.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY\1";
static const char fields[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (";

#define FIELDS_START (sizeof magic + 2) /* after their length */

bool npy_header_parse(const char text[NPY_HEADER_BYTES], npy_header *header) {
    if (memcmp(text, magic, sizeof magic) != 0 ||
        memcmp(text + FIELDS_START, fields, strlen(fields)) != 0)
        return false;
    const unsigned char *length = (const unsigned char *)text + sizeof magic;
    *header = (npy_header){.data_start = (long)FIELDS_START + length[0] + 256L * length[1]};
    for (const char *at = text + FIELDS_START + strlen(fields); *at != ')';) {
        char *end;
        long size = strtol(at, &end, 10);
        if (size < 1 || size > INT_MAX || header->rank == NPY_MAX_RANK)
            return false;
        header->shape[header->rank++] = (int)size;
        at = end + strspn(end, ", ");
    }
    return true;
}

void npy_header_format(const npy_header *header, char text[NPY_HEADER_BYTES]) {
    memcpy(text, magic, sizeof magic);
    text[sizeof magic] = (char)(NPY_HEADER_BYTES - FIELDS_START);
    text[sizeof magic + 1] = 0;
    char *at = text + FIELDS_START, *end = text + NPY_HEADER_BYTES;
    at += snprintf(at, (size_t)(end - at), "%s", fields);
    for (int i = 0; i < header->rank; i++)
        at += snprintf(at, (size_t)(end - at), "%d, ", header->shape[i]);
    at += snprintf(at, (size_t)(end - at), ")}");
    memset(at, ' ', (size_t)(end - at));
    end[-1] = '\n';
}
