#include "api/structs.h"

#include "base/error.h"

#include <string.h>

/* A larger size is taken for a struct that was never initialised. */
#define MAX_STRUCT_BYTES 4096
#define SIZE_FIELD_BYTES sizeof(uint32_t)

void portmem_struct_init(void *value, size_t struct_size) {
    if (!value || struct_size < SIZE_FIELD_BYTES)
        return;
    uint32_t size = (uint32_t)struct_size;
    memset(value, 0, struct_size);
    memcpy(value, &size, sizeof size);
}

static portmem_status read_size(const void *theirs, const char *name, uint32_t *size) {
    memcpy(size, theirs, sizeof *size);
    if (*size < SIZE_FIELD_BYTES || *size > MAX_STRUCT_BYTES || *size % SIZE_FIELD_BYTES != 0)
        return PM_INVALID("%s->struct_size is %u: make the struct with its PORTMEM_ macro, or with "
                          "portmem_struct_init()",
                          name, *size);
    return PORTMEM_OK;
}

portmem_status pm_struct_read(void *ours, size_t our_size, const void *theirs, const char *name) {
    portmem_struct_init(ours, our_size);
    if (!theirs)
        return PORTMEM_OK;
    uint32_t size;
    PM_TRY(read_size(theirs, name, &size));
    const char *bytes = theirs;
    for (size_t i = our_size; i < size; i++)
        if (bytes[i] != 0)
            return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                           "%s sets a field, at byte %zu, that portmem %s does not know", name, i,
                           portmem_version());
    memcpy((char *)ours + SIZE_FIELD_BYTES, bytes + SIZE_FIELD_BYTES,
           (size < our_size ? size : our_size) - SIZE_FIELD_BYTES);
    return PORTMEM_OK;
}

portmem_status pm_struct_write(void *theirs, const void *ours, size_t our_size, const char *name) {
    if (!theirs)
        return PM_INVALID("%s is NULL", name);
    uint32_t size;
    PM_TRY(read_size(theirs, name, &size));
    portmem_struct_init(theirs, size);
    memcpy((char *)theirs + SIZE_FIELD_BYTES, (const char *)ours + SIZE_FIELD_BYTES,
           (size < our_size ? size : our_size) - SIZE_FIELD_BYTES);
    return PORTMEM_OK;
}
