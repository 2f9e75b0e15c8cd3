/* CONFIG. */
#include <stdlib.h>

#include "base/glob.h"
#include "base/log.h"
#include "base/metric.h"
#include "memory/buffer.h"
#include "runtime/module.h"
#include "server/config_file.h"
#include "server/config_rewrite.h"
#include "server/configuration.h"
#include "server/modules.h"

struct config_commands {
    struct module module;
    const struct configuration *configuration;
    int protected_permission;
};

static bool is_asked_for(const struct call *call, const char *name) {
    for (size_t i = 2; name && i < call->argc; i++) {
        if (glob_match(call->argv[i], slice_of(name), true))
            return true;
    }
    return false;
}

static int compare_names(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static void get(struct call *call) {
    if (!call_check_patterns(call, call->argv + 2, call->argc - 2))
        return;
    const struct options *options = call->instance->options;
    struct buffer found = {.memory = call->memory};
    for (size_t i = 0; i < options_count(options); i++) {
        const struct option_row *row = options_at(options, i)->row;
        const char *names[] = {row->name, row->alias};
        for (size_t n = 0; n < COUNT_OF(names); n++) {
            if (!(row->flags & OPTION_HIDDEN) && is_asked_for(call, names[n]))
                buffer_append(&found, &names[n], sizeof *names);
        }
    }
    const char **names = (void *)found.data;
    size_t count = found.length / sizeof *names;
    if (count)
        qsort(names, count, sizeof *names, compare_names);
    reply_map(call->out, count);
    for (size_t i = 0; i < count; i++) {
        struct text value = {0};
        options_get(options, slice_of(names[i]), &value);
        reply_bulk_text(call->out, names[i]);
        reply_bulk(call->out, text_slice(&value));
        text_free(&value);
    }
    buffer_free(&found);
}

static void refuse(struct call *call, struct slice name, const char *reason) {
    call_error(call, "ERR CONFIG SET failed (possibly related to argument '%.*s') - %s", CALL_SHOWN(name), reason);
}

/* Why the last of the changes may not be made, or NULL. */
static const char *objection_to(const struct call *call, const struct setting_change *changes, size_t last) {
    const struct config_commands *config = call->module;
    unsigned flags = changes[last].setting->row->flags;
    if (flags & OPTION_AT_START)
        return "can't set immutable config";
    if (flags & OPTION_PROTECTED && !permission_covers(config->protected_permission, call->client))
        return "can't set protected config";
    for (size_t i = 0; i < last; i++) {
        if (changes[i].setting == changes[last].setting)
            return "duplicate parameter";
    }
    return changes[last].value.length > CONFIG_FILE_MAX_BYTES ? "argument is too long" : NULL;
}

static bool gather(struct call *call, struct buffer *changes) {
    for (size_t i = 2; i < call->argc; i += 2) {
        struct setting_change change = {options_find(call->instance->options, call->argv[i]), call->argv[i + 1]};
        if (!change.setting) {
            call_error(call, "ERR Unknown option or number of arguments for CONFIG SET - '%.*s'",
                       CALL_SHOWN(call->argv[i]));
            return false;
        }
        buffer_append(changes, &change, sizeof change);
        const char *objection = objection_to(call, (const void *)changes->data, i / 2 - 1);
        if (objection) {
            refuse(call, call->argv[i], objection);
            return false;
        }
    }
    return true;
}

/* A name that is unknown may be a secret one, misspelt. */
static size_t first_secret(const struct call *call) {
    for (size_t i = 2; i < call->argc; i += 2) {
        const struct setting *setting = options_find(call->instance->options, call->argv[i]);
        if (!setting || setting->row->flags & OPTION_SECRET)
            return i + 1;
    }
    return 0;
}

static void set(struct call *call) {
    if (call->argc % 2) {
        call->secret_from = 3;
        call_syntax_error(call);
        return;
    }
    call->secret_from = first_secret(call);
    struct buffer changes = {.memory = call->memory};
    struct text error = {0};
    if (gather(call, &changes)) {
        const struct setting *refused = settings_change((const void *)changes.data, call->argc / 2 - 1, &error);
        if (refused)
            refuse(call, slice_of(refused->row->name), text_slice(&error).data);
        else
            reply_ok(call->out);
    }
    text_free(&error);
    buffer_free(&changes);
}

static void reset_statistics(struct call *call) {
    metrics_reset(call->instance->metrics);
    reply_ok(call->out);
}

static void rewrite(struct call *call) {
    const struct config_commands *config = call->module;
    struct text error = {0};
    if (!config->configuration->path) {
        call_error(call, "ERR The server is running without a config file");
    } else if (config_rewrite(config->configuration->path, call->instance->options, &error)) {
        log_write(call->instance->log, LOG_LEVEL_NOTICE, "CONFIG REWRITE executed with success");
        reply_ok(call->out);
    } else {
        log_write(call->instance->log, LOG_LEVEL_WARNING, "CONFIG REWRITE failed: %s", error.data);
        call_error(call, "ERR Rewriting config file: %s", error.data);
    }
    text_free(&error);
}

static void write_path(void *owner, struct text *to) {
    const char *path = ((struct config_commands *)owner)->configuration->path;
    text_printf(to, "%s", path ? path : "");
}

static const struct command_row command_rows[] = {
    {"config|get", get, -3, COMMAND_OPERATOR, NO_KEYS, "pattern [pattern ...]", "The options whose names match."},
    {"config|set", set, -4, COMMAND_OPERATOR, NO_KEYS, "option value [option value ...]",
     "Changes all the options, or none."},
    {"config|resetstat", reset_statistics, 2, COMMAND_OPERATOR, NO_KEYS, "", "Zeroes INFO's counters."},
    {"config|rewrite", rewrite, 2, COMMAND_OPERATOR, NO_KEYS, "", "Writes the present options to the server's file."},
};

static const struct option_row option_rows[] = {
    {"enable-protected-configs", .type = OPTION_CHOICE, .flags = OPTION_AT_START,
     .offset = offsetof(struct config_commands, protected_permission), .choices = permission_names, .initial = "no",
     .help = "Which clients may set the options that say where the server writes."},
};

static const struct metric_row metric_rows[] = {
    {"server", "config_file", METRIC_TEXT, .write = write_path, .help = "The configuration file."},
};

void config_commands_install(struct instance *instance, const struct configuration *configuration) {
    struct config_commands *config = module_create(instance, sizeof *config, (struct service){0});
    config->configuration = configuration;
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), config);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), config);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), config);
}
