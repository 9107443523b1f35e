/* Text files, in the encodings that editors and spreadsheets save. */
#ifndef TOOLS_TEXT_FILE_H
#define TOOLS_TEXT_FILE_H

#include "tools/failure.h"

/* Reads UTF-8, UTF-16 or Windows-1252 of at most `most_bytes`, as UTF-8 with a 0 after its `length`
 * bytes. The caller frees it. `kind` says what the file should be, as in "a trace in CSV". */
exit_status text_file_read(const char *path, const char *kind, uint64_t most_bytes, char **text,
                           size_t *length);

#endif
