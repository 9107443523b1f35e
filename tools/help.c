#include "tools/help.h"

#include <string.h>

#define SIZES "A SIZE is bytes, or has a unit: 8MiB, 1.5GiB, 2GB."
#define STATUSES "0 success, 2 bad usage or input, 3 it does not fit, 1 anything else."

static const char *const variables[][2] = {
    {"PORTMEM_DEVICE", "the default of --device"},
    {"PORTMEM_WORKSPACE", "the default of --workspace"},
    {"PORTMEM_BUDGET", "the default of --budget"},
    {"PORTMEM_POOL", "where a device's pool gets its memory: auto, slabs or mapped"},
    {"PORTMEM_CACHE_DIR", "the folder of compiled kernels and tuning records (default "
                          "$XDG_CACHE_HOME/portmem, else ~/.cache/portmem)"},
    {"PORTMEM_CACHE_SIZE", "the most that compiled kernels take there; 0 keeps none"},
    {"PORTMEM_NVRTC", "the libnvrtc.so that compiles CUDA kernels"},
    {"PORTMEM_NVRTC_PATH", "folders in which to look for one, parted by colons"},
};

static const char *full_name(const command *c) {
    static char name[80];
    snprintf(name, sizeof name, "%s%s%s%s%s", c->verb, c->subject ? " " : "",
             c->subject ? c->subject : "", c->operand ? " " : "", c->operand ? c->operand : "");
    return name;
}

static const char *option_usage(option_id id) {
    static char usage[64];
    const char *value = option_value_name(id);
    snprintf(usage, sizeof usage, "--%s%s%s", option_name(id), value ? " " : "",
             value ? value : "");
    return usage;
}

void help_print_overview(FILE *stream, const command *const *commands, size_t count) {
    int width = 0;
    for (size_t i = 0; i < count; i++)
        if ((int)strlen(full_name(commands[i])) > width)
            width = (int)strlen(full_name(commands[i]));
    fprintf(stream, "usage: portmem COMMAND [OPTION...]\n"
                    "       portmem --help | --version | --manual\n\n");
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "  %-*s  %s\n", width, full_name(commands[i]), commands[i]->summary);
    fprintf(stream, "\nEach command has --help. " SIZES "\nExit status: " STATUSES "\n");
}

void help_print_command(const command *c) {
    printf("usage: portmem %s [OPTION...]\n\n%s.\n\n", full_name(c), c->summary);
    for (option_id id = OPTION_END + 1; id < OPTION_COUNT; id++)
        if (option_is_accepted(c->accepted, id))
            printf("  %-23s %s\n", option_usage(id), option_help(id));
    printf("\nExample:\n  portmem %s\n", c->example);
}

static void print_roff(const char *request, const char *text, const char *ending) {
    printf("%s\\&", request);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            putchar('\\');
        putchar(*text == '\\' ? 'e' : *text);
    }
    printf("%s\n", ending);
}

static void print_manual_entry(const char *name, const char *text) {
    print_roff(".TP\n\\fB", name, "\\fR");
    print_roff("", text, "");
}

static void print_manual_section(const command *c) {
    print_roff(".SS portmem ", full_name(c), "");
    print_roff("", c->summary, ".");
    for (option_id id = OPTION_END + 1; id < OPTION_COUNT; id++)
        if (option_is_accepted(c->accepted, id))
            print_manual_entry(option_usage(id), option_help(id));
    print_roff(".PP\nExample:\n.EX\nportmem ", c->example, "\n.EE");
}

void help_print_manual(const command *const *commands, size_t count) {
    printf(".TH PORTMEM 1 \"\" \"portmem %s\" \"User Commands\"\n.nh\n.ad l\n", portmem_version());
    puts(".SH NAME\nportmem \\- run, time and explain memory-aware GPU kernels\n"
         ".SH SYNOPSIS\n.B portmem\n.I COMMAND\n.RI [ OPTION ...]\n.br\n.B portmem\n"
         ".BR \\-\\-help \" | \" \\-\\-version \" | \" \\-\\-manual\n"
         ".SH DESCRIPTION\nportmem computes on CUDA and OpenCL devices within a stated limit of "
         "memory,\nand tells what an operation needs on a device that need not be present.\n"
         "Messages and progress go to standard error.\n" SIZES "\n"
         ".B \\-\\-manual\nprints this page.\n.SH COMMANDS");
    for (size_t i = 0; i < count; i++)
        print_manual_section(commands[i]);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT(variables); i++)
        print_manual_entry(variables[i][0], variables[i][1]);
    puts(".SH EXIT STATUS\n" STATUSES);
}
