/* `ebb`, the operator's tool. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/subcommands.h"

static const struct subcommand *const subcommands[] = {
    &audit_subcommand, &capacity_subcommand, &expire_subcommand, &spread_subcommand, &sweep_subcommand,
    &check_subcommand, &simulate_subcommand, &ping_subcommand,   &call_subcommand,   NULL,
};

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0;
}

static void list_subcommands(FILE *to) {
    fprintf(to, "Usage: ebb SUBCOMMAND [ARGUMENT...]\n       ebb --help | --version\n\nSubcommands:\n");
    for (const struct subcommand *const *row = subcommands; *row; row++)
        fprintf(to, "  %-10s %s\n", (*row)->name, (*row)->summary);
    fprintf(to, "\nSee 'ebb SUBCOMMAND --help' for each.\n");
}

static int run_subcommand(const struct subcommand *subcommand, int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (asks_for_help(argv[i])) {
            printf("Usage: ebb %s %s\n\n%s\n\n%s", subcommand->name, subcommand->usage, subcommand->summary,
                   subcommand->help);
            return EXIT_SUCCESS;
        }
    }
    char program[64];
    snprintf(program, sizeof program, "ebb %s", subcommand->name);
    argv[0] = program;
    return subcommand->run(argc, argv);
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        list_subcommands(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) || strcmp(argv[1], "-h") == 0) {
        list_subcommands(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("ebb " EBB_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct subcommand *const *row = subcommands; *row; row++) {
        if (strcmp(argv[1], (*row)->name) == 0)
            return run_subcommand(*row, argc - 1, argv + 1);
    }
    fprintf(stderr, "ebb: there is no subcommand '%s'\n", argv[1]);
    list_subcommands(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "ebb: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
