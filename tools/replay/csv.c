#include "tools/replay/csv.h"

#include "tools/text_file.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (UINT64_C(4) << 30)
#define MOST_LINES_BEFORE_HEADER 100
#define MAX_HEADER_BYTES 4096
#define DIGITS "0123456789"

exit_status csv_open(const char *path, csv_file *file) {
    *file = (csv_file){.path = path, .line = 1};
    size_t length;
    TRY(text_file_read(path, "a trace in CSV", MAX_FILE_BYTES, &file->text, &length));
    if (strlen(file->text) != length)
        return BAD_INPUT("%s is not text: save it as CSV", path);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    file->next = file->text + (strncmp(file->text, byte_order_mark, 3) == 0 ? 3 : 0);
    return EXIT_OK;
}

void csv_close(csv_file *file) {
    free(file->text);
    *file = (csv_file){0};
}

static bool is_blank(const csv_file *file, char c) {
    return c == ' ' || (c == '\t' && file->delimiter != '\t');
}

static bool ends_field(const csv_file *file, char c) {
    return c == file->delimiter || c == '\n' || c == '\r' || c == '\0';
}

/* Takes the quotes away in place, and gives the end of the field's text. */
static exit_status read_quoted(csv_file *file, size_t line, char **end) {
    char *to = file->next, *from = file->next + 1;
    for (; *from != '"' || *++from == '"'; from++) {
        if (*from == '\0')
            return CSV_FAIL(file, line, "%s", "a quote is never closed");
        file->line += *from == '\n' || (*from == '\r' && from[1] != '\n');
        *to++ = *from;
    }
    while (is_blank(file, *from))
        from++;
    if (!ends_field(file, *from))
        return CSV_FAIL(file, line, "%s", "text follows a closing quote");
    file->next = from;
    *end = to;
    return EXIT_OK;
}

/* Gives the field, and the character that ended it. */
static exit_status read_field(csv_file *file, size_t line, const char **field, char *ending) {
    while (is_blank(file, *file->next))
        file->next++;
    char *start = file->next, *end;
    if (*start == '"') {
        TRY(read_quoted(file, line, &end));
    } else {
        while (!ends_field(file, *file->next))
            file->next++;
        for (end = file->next; end > start && is_blank(file, end[-1]);)
            end--;
    }
    *ending = *file->next;
    if (*ending)
        file->next += *ending == '\r' && file->next[1] == '\n' ? 2 : 1;
    *end = '\0';
    *field = start;
    return EXIT_OK;
}

exit_status csv_read(csv_file *file, csv_row *row) {
    for (bool has_text = false; !has_text; file->line++) {
        row->line = file->line;
        row->count = 0;
        if (*file->next == '\0')
            return EXIT_OK;
        for (char ending = file->delimiter; ending == file->delimiter;) {
            const char *field;
            TRY(read_field(file, row->line, &field, &ending));
            has_text |= *field != '\0';
            if (row->count < CSV_MAX_FIELDS)
                row->fields[row->count++] = field;
            else if (*field)
                return CSV_FAIL(file, row->line, "there are more than %d columns", CSV_MAX_FIELDS);
        }
    }
    return EXIT_OK;
}

/* Reading cuts the text up, so each delimiter is tried on a copy of the line. */
static bool find_delimiter(csv_file *file, size_t length, bool (*is_header)(const csv_row *row)) {
    for (const char *delimiter = ",;\t|"; *delimiter && length < MAX_HEADER_BYTES; delimiter++) {
        char copy[MAX_HEADER_BYTES] = {0};
        csv_file trial = {
            .path = file->path, .next = memcpy(copy, file->next, length), .delimiter = *delimiter};
        csv_row row;
        if (csv_read(&trial, &row) == EXIT_OK && is_header(&row)) {
            file->delimiter = *delimiter;
            return true;
        }
    }
    return false;
}

exit_status csv_find_header(csv_file *file, bool (*is_header)(const csv_row *row),
                            csv_row *header) {
    for (; *file->next && file->line <= MOST_LINES_BEFORE_HEADER; file->line++) {
        size_t length = strcspn(file->next, "\r\n");
        if (find_delimiter(file, length, is_header))
            return csv_read(file, header);
        file->next += length;
        file->next += *file->next == '\r';
        file->next += *file->next == '\n';
    }
    header->count = 0;
    return EXIT_OK;
}

static bool add_digits(const char **text, size_t count, uint64_t *value) {
    for (; count > 0; count--)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *(*text)++ - '0', value))
            return false;
    return true;
}

/* The length of the thousands mark at `text`, or 0. A comma or a point is one only where it cannot
 * be the decimal mark: when it repeats, or in a file whose delimiter shows that commas are not. */
static size_t mark_bytes(const csv_file *file, const char *text) {
    static const char *const marks[] = {" ", "'", "_", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < COUNT(marks); i++)
        if (strncmp(text, marks[i], strlen(marks[i])) == 0)
            return strlen(marks[i]);
    if (*text != ',' && *text != '.')
        return 0;
    return strpbrk(text + 1, ",.") || (*text == ',' && file->delimiter == ',');
}

static bool parse_integer(const csv_file *file, const char *text, uint64_t *value) {
    size_t digits = strspn(text, DIGITS);
    *value = 0;
    if (digits == 0 || !add_digits(&text, digits, value))
        return false;
    const char *mark = text;
    size_t length = *text && digits <= 3 ? mark_bytes(file, text) : 0;
    while (length > 0 && strncmp(text, mark, length) == 0 && strspn(text + length, DIGITS) == 3) {
        text += length;
        if (!add_digits(&text, 3, value))
            return false;
    }
    if (*text != '.' && *text != ',')
        return *text == '\0';
    size_t zeros = strspn(text + 1, "0");
    bool may_be_thousands = zeros == 3 && text == mark && digits <= 3 && file->delimiter != ',';
    return text[1 + zeros] == '\0' && !may_be_thousands;
}

exit_status csv_integer(const csv_file *file, const csv_row *row, size_t field, const char *name,
                        bool *is_negative, uint64_t *magnitude) {
    const char *text = row->fields[field];
    *is_negative = *text == '-';
    if (!parse_integer(file, text + (*text == '-' || *text == '+'), magnitude))
        return CSV_FAIL(file, row->line,
                        "%s is \"%.40s\"; write a whole number below 2^64, in digits alone", name,
                        text);
    return EXIT_OK;
}
