#include "tools/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Above the characters that getopt_long returns for itself. */
#define FIRST_CODE 256

static const struct {
    const char *name;
    const char *value;
    const char *help;
} table[OPTION_COUNT] = {
#define DESCRIBE_OPTION(id, name, value, help) [OPTION_##id] = {name, value, help},
    EACH_OPTION(DESCRIBE_OPTION)
#undef DESCRIBE_OPTION
};

const char *option_name(option_id id) {
    return table[id].name;
}

const char *option_value_name(option_id id) {
    return table[id].value;
}

const char *option_help(option_id id) {
    return table[id].help;
}

bool option_is_accepted(const option_id *accepted, option_id id) {
    for (; *accepted != OPTION_END; accepted++)
        if (*accepted == id)
            return true;
    return id == OPTION_JSON || id == OPTION_HELP;
}

/* getopt_long also takes abbreviations, which a later option could make ambiguous. */
static bool is_spelled_out(const char *argument, option_id id) {
    size_t length = strcspn(argument + 2, "=");
    return length == strlen(table[id].name);
}

exit_status options_parse(int argc, char **argv, const option_id *accepted, options *parsed) {
    struct option known[OPTION_COUNT] = {0};
    for (int id = OPTION_END + 1; id < OPTION_COUNT; id++)
        known[id - 1] =
            (struct option){table[id].name, table[id].value ? required_argument : no_argument, NULL,
                            FIRST_CODE + id};
    *parsed = (options){0};
    opterr = 0;
    for (int code, at = optind; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
         at = optind) {
        if (code == 1 && parsed->operand)
            return BAD_INPUT("unexpected argument \"%s\"", optarg);
        if (code == 1) {
            parsed->operand = optarg;
            continue;
        }
        if (code == ':')
            return BAD_INPUT("%s needs a value", argv[at]);
        option_id id = code == 'h' ? OPTION_HELP : (option_id)(code - FIRST_CODE);
        if (code == '?' || !option_is_accepted(accepted, id) ||
            (code != 'h' && !is_spelled_out(argv[at], id)))
            return BAD_INPUT("this command has no option %s; see its --help", argv[at]);
        parsed->text[id] = optarg ? optarg : "";
    }
    if (optind < argc && !parsed->operand)
        parsed->operand = argv[optind++];
    return optind < argc ? BAD_INPUT("unexpected argument \"%s\"", argv[optind]) : EXIT_OK;
}

exit_status option_require(const options *given, option_id id) {
    if (!given->text[id])
        return BAD_INPUT("--%s is missing (%s)", table[id].name, table[id].help);
    return EXIT_OK;
}

exit_status option_list(const options *given, option_id id, int64_t least, int most_count,
                        int64_t *values, int *count) {
    const char *text = given->text[id], *name = table[id].name;
    *count = 0;
    for (const char *cursor = text; cursor;) {
        char *end;
        errno = 0;
        int64_t value = strtoll(cursor, &end, 10);
        bool is_number = end != cursor;
        end += strspn(end, " ");
        if (!is_number || (*end && !strchr("xX,", *end)) || *count == most_count)
            return most_count == 1
                       ? BAD_INPUT("--%s is \"%s\", but takes a whole number", name, text)
                       : BAD_INPUT("--%s is \"%s\", but takes up to %d whole numbers, as in 1x2x2",
                                   name, text, most_count);
        if (errno == ERANGE)
            return BAD_INPUT("--%s is \"%s\", which overflows 64 bits", name, text);
        if (value < least)
            return BAD_INPUT("--%s is %s, but must be at least %" PRId64, name, text, least);
        values[(*count)++] = value;
        cursor = *end ? end + 1 : NULL;
    }
    return EXIT_OK;
}

exit_status option_integer(const options *given, option_id id, int64_t least, int64_t *value) {
    int count;
    return option_list(given, id, least, 1, value, &count);
}

exit_status option_size(const options *given, option_id id, uint64_t *value) {
    if (given->text[id] && portmem_size_parse(given->text[id], value) != PORTMEM_OK)
        return BAD_INPUT("--%s: %s", table[id].name, portmem_last_error());
    return EXIT_OK;
}

exit_status option_choice(const options *given, option_id id, const char *const *names,
                          int32_t *value) {
    if (!given->text[id])
        return EXIT_OK;
    for (int32_t i = 0; names[i]; i++) {
        if (strcmp(given->text[id], names[i]) == 0) {
            *value = i;
            return EXIT_OK;
        }
    }
    set_failure("--%s is \"%s\", but takes %s", table[id].name, given->text[id], names[0]);
    for (int i = 1; names[i]; i++)
        set_failure("%s%s%s", failure_message(), names[i + 1] ? ", " : " or ", names[i]);
    return EXIT_BAD_INPUT;
}
