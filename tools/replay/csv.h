/* Rows of a CSV file, as programs and spreadsheets save it. */
#ifndef TOOLS_REPLAY_CSV_H
#define TOOLS_REPLAY_CSV_H

#include "tools/failure.h"

#include <stdbool.h>

#define CSV_MAX_FIELDS 64

typedef struct csv_row {
    size_t line;  /* where it starts, from 1 */
    size_t count; /* of fields; 0 at the end of the file */
    const char *fields[CSV_MAX_FIELDS];
} csv_row;

typedef struct csv_file {
    const char *path;
    char *text; /* all of it, in UTF-8; the rows' fields are cut from it */
    char *next;
    size_t line;
    char delimiter;
} csv_file;

/* Fails with a message that names the file and the line. */
#define CSV_FAIL(file, line, format, ...)                                                          \
    BAD_INPUT("%s, line %zu: " format, (file)->path, line, __VA_ARGS__)

/* Reads UTF-8, UTF-16 or Windows-1252. Whatever it returns, the file must be closed. */
exit_status csv_open(const char *path, csv_file *file);
void csv_close(csv_file *file);

/* Reads the first of the file's early lines that is a header under some delimiter, and keeps that
 * delimiter. With no such line, the row's count is 0. */
exit_status csv_find_header(csv_file *file, bool (*is_header)(const csv_row *row), csv_row *header);

/* The next row that is not blank. */
exit_status csv_read(csv_file *file, csv_row *row);

/* A whole number, perhaps with its thousands marked or with decimals that are 0. */
exit_status csv_integer(const csv_file *file, const csv_row *row, size_t field, const char *name,
                        bool *is_negative, uint64_t *magnitude);

#endif
