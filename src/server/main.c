#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "runtime/lifecycle.h"
#include "runtime/main_loop.h"
#include "server/configuration.h"
#include "server/modules.h"
#include "server/process.h"
#include "server/reference.h"

/* False when the argument asks for no page. */
static bool print_page(struct instance *instance, const char *argument) {
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        reference_print_help(instance, stdout);
    else if (strcmp(argument, "--version") == 0 || strcmp(argument, "-v") == 0)
        puts("ebb-server " EBB_VERSION);
    else if (strcmp(argument, "--options-markdown") == 0)
        reference_print_options(instance, stdout);
    else if (strcmp(argument, "--commands-markdown") == 0)
        reference_print_commands(instance, stdout);
    else
        return false;
    return true;
}

static void log_warnings(struct log *log, struct slice lines) {
    while (lines.length) {
        struct slice line = slice_cut(&lines, '\n');
        log_write(log, LOG_LEVEL_WARNING, "%.*s", (int)line.length, line.data);
    }
}

static bool serve(struct instance *instance, struct process *process, struct slice warnings, struct text *error) {
    log_warnings(instance->log, warnings);
    if (!instance_start(instance, error)) {
        process_report_failure(process, text_slice(error).data);
        return false;
    }
    if (!instance->stopping)
        process_report_ready(process);
    while (!instance->stopping)
        instance_turn(instance);
    process_report_stopping(process);
    return true;
}

/* Where one is closed, its number would go to a socket or a data file, and the log with it. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
    }
}

int main(int argc, char **argv) {
    fill_standard_descriptors();
    struct instance *instance = instance_create(random_seed());
    if (!instance) {
        perror("ebb-server: cannot start");
        return EXIT_FAILURE;
    }
    struct configuration configuration = {.environment = environ};
    struct process *process = modules_install(instance, &configuration);
    struct text error = {0};
    bool succeeded =
        (argc == 2 && print_page(instance, argv[1])) ||
        (configuration_load(&configuration, instance->options, argv + 1, &error) && log_open(instance->log, &error) &&
         serve(instance, process, text_slice(&configuration.warnings), &error));
    if (!succeeded)
        (void)fprintf(stderr, "ebb-server: %s\n", text_slice(&error).data);
    text_free(&error);
    instance_destroy(instance);
    configuration_free(&configuration);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
