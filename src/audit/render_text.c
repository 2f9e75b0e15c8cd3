#include "audit/layout.h"
#include "audit/render.h"
#include "audit/wording.h"
#include "base/readable.h"

enum {
    LINE_COLUMNS = 100,
    NAME_COLUMNS = 28,
    FIGURE_COLUMNS = 13,
    BAR_COLUMNS = 10,
    FINDING_INDENT = 12
};

static void write_heading(struct text *to, const char *words) {
    text_printf(to, "\n%s\n", words);
}

static void write_paragraph(struct text *to, const char *words) {
    text_printf(to, "  %s\n", words);
}

/* The first line goes on from what is there. */
static void write_wrapped(struct text *to, const char *words, int indent) {
    size_t room = (size_t)(LINE_COLUMNS - indent);
    const char *space;
    while (strlen(words) > room && (space = memrchr(words, ' ', room + 1))) {
        text_printf(to, "%.*s\n%*s", (int)(space - words), words, indent, "");
        words = space + 1;
    }
    text_printf(to, "%s\n", words);
}

static void write_finding(struct text *to, const struct finding *finding, const struct layout_fix *fixes,
                          size_t fix_count) {
    text_printf(to, "  %-*s", FINDING_INDENT - 2, wording_severity(finding->severity));
    write_wrapped(to, finding->message, FINDING_INDENT);
    for (size_t i = 0; i < fix_count; i++)
        text_printf(to, "%*s%s:\n%*s%s\n", FINDING_INDENT, "", fixes[i].label, FINDING_INDENT + 4, "", fixes[i].line);
    text_printf(to, "\n");
}

/* A long name has a line to itself, which keeps the figures in their columns. */
static void write_row(struct text *to, const struct layout_row *row) {
    size_t width = readable_width(slice_of(row->cells[0]));
    text_printf(to, "  %s%*s", row->cells[0], (int)(NAME_COLUMNS - MIN(width, NAME_COLUMNS)), "");
    if (width > NAME_COLUMNS)
        text_printf(to, "\n  %*s", NAME_COLUMNS, "");
    for (size_t i = 1; i < LAYOUT_COLUMNS_MAX && row->cells[i]; i++)
        text_printf(to, "  %*s", FIGURE_COLUMNS, row->cells[i]);
    int bar_length = (int)(row->bar * BAR_COLUMNS + 0.5);
    if (bar_length > 0)
        text_printf(to, "  %.*s", bar_length, "##########");
    text_printf(to, "\n");
}

static void end_table(struct text *to) {
    (void)to;
}

static void write_chart(struct text *to, const uint64_t counts[AUDIT_PERIODS], uint64_t most, const char *unit) {
    static const char shades[] = " .:-=+*#";
    text_printf(to, "    now |");
    for (size_t i = 0; i < AUDIT_PERIODS; i++)
        text_printf(to, "%c", shades[(counts[i] * (sizeof shades - 2) + most - 1) / most]);
    text_printf(to, "| %d %ss\n", AUDIT_PERIODS, unit);
}

void audit_render_text(const struct audit_report *report, const struct advice_target *target, struct text *to) {
    static const struct medium terminal = {write_heading, write_paragraph, write_finding, write_row,
                                           write_row,     end_table,       write_chart};
    text_printf(to, "Audit: %s\n", wording_severity(finding_list_severity(&report->findings)));
    layout_report(report, target, &terminal, to);
}
