/* --help and the reference pages, from the tables of options and commands. */
#pragma once

#include <stdio.h>

#include "runtime/instance.h"

void reference_print_help(const struct instance *instance, FILE *to);
/* docs/configuration.md and docs/commands.md. */
void reference_print_options(const struct instance *instance, FILE *to);
void reference_print_commands(const struct instance *instance, FILE *to);
