/* INFO, from the table of metrics. */
#include <ctype.h>

#include "base/metric.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    SECTIONS_MAX = 32
};

/* Redis's order. Sections that it lacks come after these, and the keyspace last. */
static const char *const leading_sections[] = {"server",       "clients",     "memory",       "persistence",
                                               "stats",        "replication", "cpu",          "modules",
                                               "commandstats", "errorstats",  "latencystats", "cluster"};

struct sections {
    const char *names[SECTIONS_MAX];
    size_t count;
};

struct report {
    struct text text;
    const char *section;
};

static void add_section(struct sections *sections, const char *name) {
    for (size_t i = 0; i < sections->count; i++) {
        if (strcmp(sections->names[i], name) == 0)
            return;
    }
    CHECK(sections->count < SECTIONS_MAX);
    sections->names[sections->count++] = name;
}

static void note_section(void *context, const struct metric_row *row, void *owner) {
    (void)owner;
    if (strcmp(row->section, "keyspace") != 0)
        add_section(context, row->section);
}

static bool is_asked_for(const struct call *call, const char *section) {
    bool is_default = strcmp(section, "commandstats") != 0 && strcmp(section, "latencystats") != 0;
    for (size_t i = 1; i < call->argc; i++) {
        struct slice word = call->argv[i];
        if (slice_is(word, section) || slice_is(word, "all") || slice_is(word, "everything") ||
            (is_default && slice_is(word, "default")))
            return true;
    }
    return call->argc == 1 && is_default;
}

/* A path, say, may hold a line break. */
static void write_on_one_line(const struct metric_row *row, void *owner, struct text *to) {
    size_t start = to->length;
    row->write(owner, to);
    for (size_t i = start; i < to->length; i++) {
        if (to->data[i] == '\r' || to->data[i] == '\n')
            to->data[i] = ' ';
    }
}

static void write_metric(void *context, const struct metric_row *row, void *owner) {
    struct report *report = context;
    if (strcmp(row->section, report->section) != 0)
        return;
    if (row->type == METRIC_LINES) {
        row->write(owner, &report->text);
        return;
    }
    text_printf(&report->text, "%s:", row->name);
    if (row->type == METRIC_TEXT)
        write_on_one_line(row, owner, &report->text);
    else
        text_printf(&report->text, "%.*f", row->decimals, metric_value(row, owner));
    text_append(&report->text, SLICE("\r\n"));
}

static void write_section(struct report *report, const struct metrics *metrics, const char *section) {
    report->section = section;
    text_printf(&report->text, "%s# %c%s\r\n", report->text.length ? "\r\n" : "", toupper(section[0]),
                strcmp(section, "cpu") == 0 ? "PU" : section + 1);
    metrics_each(metrics, write_metric, report);
}

static void info(struct call *call) {
    struct sections sections = {0};
    for (size_t i = 0; i < COUNT_OF(leading_sections); i++)
        add_section(&sections, leading_sections[i]);
    metrics_each(call->instance->metrics, note_section, &sections);
    add_section(&sections, "keyspace");

    struct report report = {0};
    for (size_t i = 0; i < sections.count; i++) {
        if (is_asked_for(call, sections.names[i]))
            write_section(&report, call->instance->metrics, sections.names[i]);
    }
    reply_verbatim(call->out, text_slice(&report.text));
    text_free(&report.text);
}

static const struct command_row command_rows[] = {
    {"info", info, -1, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_DANGEROUS), NO_KEYS, "[section ...]",
     "Facts and figures about the server."},
};

void info_install(struct instance *instance) {
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), NULL);
}
