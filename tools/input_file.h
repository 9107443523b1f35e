/* A whole file, mapped for reading. */
#ifndef TOOLS_INPUT_FILE_H
#define TOOLS_INPUT_FILE_H

#include "tools/failure.h"

typedef struct input_file {
    char *bytes; /* read-only; NULL if the file is empty */
    size_t size;
} input_file;

/* A pipe is first copied to a temporary file. A device is refused, since it may never end. */
exit_status input_file_open(const char *path, input_file *file);

/* Refuses a file of over `most_bytes` unread, and a pipe once that much has come. `kind` says what
 * the file should be. */
exit_status input_file_open_within(const char *path, const char *kind, uint64_t most_bytes,
                                   input_file *file);

/* A zeroed file is allowed. */
void input_file_close(input_file *file);

#endif
