/* --help and the manual page, both made from the tables of commands and options. */
#ifndef TOOLS_HELP_H
#define TOOLS_HELP_H

#include "tools/command.h"

void help_print_overview(FILE *stream, const command *const *commands, size_t count);
void help_print_command(const command *c);

/* In roff, for man(1). */
void help_print_manual(const command *const *commands, size_t count);

#endif
