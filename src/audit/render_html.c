#include "audit/layout.h"
#include "audit/render.h"
#include "audit/wording.h"
#include "base/markup.h"

enum {
    CHART_HEIGHT = 100
};

/* The page runs no script and loads nothing, and its policy would stop either. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>Ebb audit</title>\n<style>\n"
    ":root { color-scheme: light dark; --page: #fff; --ink: #1b2530; --faint: #5b6875; --line: #dde3e9;\n"
    "  --panel: #f4f6f8; --bar: #2a7ab0; --ok: #1f7a45; --notice: #2a6f9e; --warning: #9a5b00; --critical: #b3261e }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #11171d; --ink: #e3e9ef; --faint: #9aa8b5;\n"
    "  --line: #2b3640; --panel: #1a222a; --bar: #5aa9dd; --ok: #63c78d; --notice: #74b9e7; --warning: #eab25a;\n"
    "  --critical: #f2877f } }\n"
    "body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.5 system-ui, sans-serif;\n"
    "  background: var(--page); color: var(--ink); overflow-wrap: anywhere }\n"
    "h2 { margin: 2rem 0 .5rem; font-size: 1.15rem } p { margin: .25rem 0 }\n"
    ".ok { --tone: var(--ok) } .notice { --tone: var(--notice) } .warning { --tone: var(--warning) }\n"
    ".critical { --tone: var(--critical) } b { color: var(--tone); text-transform: capitalize }\n"
    "section { margin: .6rem 0; padding: .5rem .9rem; border-left: 4px solid var(--tone); background: var(--panel) }\n"
    "dl { margin: .25rem 0 } dt { margin-top: .35rem; font-size: 13px }\n"
    "dt, th, figcaption { color: var(--faint) } dd { margin: 0; user-select: all }\n"
    "dd, td:first-child { font: 13px/1.7 ui-monospace, monospace; white-space: pre-wrap }\n"
    ".table { overflow-x: auto } table { width: 100%; border-collapse: collapse }\n"
    "th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap;\n"
    "  font-variant-numeric: tabular-nums }\n"
    "th { font-weight: 500 } th:first-child, td:first-child { min-width: 8rem; padding-left: 0; text-align: left }\n"
    ".bar { width: 25% } .bar div { height: .6rem; background: var(--bar) }\n"
    "figure { margin: .25rem 0 1rem } figcaption { display: flex; justify-content: space-between; font-size: 13px }\n"
    "svg { display: block; width: 100%; height: 5rem; fill: var(--bar); border-bottom: 1px solid var(--faint) }\n"
    "</style>\n</head>\n<body>\n";

static void write_element(struct text *to, const char *tag, const char *words) {
    text_printf(to, "<%s>", tag);
    markup_html(to, slice_of(words));
    text_printf(to, "</%s>", tag);
}

static void write_heading(struct text *to, const char *words) {
    write_element(to, "h2", words);
    text_printf(to, "\n");
}

static void write_paragraph(struct text *to, const char *words) {
    write_element(to, "p", words);
    text_printf(to, "\n");
}

static void write_finding(struct text *to, const struct finding *finding, const struct layout_fix *fixes,
                          size_t fix_count) {
    const char *severity = wording_severity(finding->severity);
    text_printf(to, "<section class=\"%s\"><p><b>%s.</b> ", severity, severity);
    markup_html(to, slice_of(finding->message));
    text_printf(to, "</p><dl>");
    for (size_t i = 0; i < fix_count; i++) {
        write_element(to, "dt", fixes[i].label);
        write_element(to, "dd", fixes[i].line);
    }
    text_printf(to, "</dl></section>\n");
}

static void write_cells(struct text *to, const char *tag, const struct layout_row *row) {
    text_printf(to, "<tr>");
    for (size_t i = 0; i < LAYOUT_COLUMNS_MAX && row->cells[i]; i++)
        write_element(to, tag, row->cells[i]);
    if (row->bar >= 0)
        text_printf(to, "<td class=\"bar\"><div style=\"width: %.1f%%\"></div></td>", 100 * row->bar);
    text_printf(to, "</tr>\n");
}

static void start_table(struct text *to, const struct layout_row *titles) {
    text_printf(to, "<div class=\"table\"><table>\n");
    write_cells(to, "th", titles);
}

static void write_row(struct text *to, const struct layout_row *row) {
    write_cells(to, "td", row);
}

static void end_table(struct text *to) {
    text_printf(to, "</table></div>\n");
}

static void write_chart(struct text *to, const uint64_t counts[AUDIT_PERIODS], uint64_t most, const char *unit) {
    text_printf(to,
                "<figure><svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Keys due in "
                "each %s\">\n",
                AUDIT_PERIODS, CHART_HEIGHT, unit);
    for (int i = 0; i < AUDIT_PERIODS; i++) {
        int height = (int)((counts[i] * CHART_HEIGHT + most - 1) / most);
        if (height)
            text_printf(to, "<rect x=\"%d\" y=\"%d\" width=\"0.85\" height=\"%d\"><title>%s in %s %d</title></rect>\n",
                        i, CHART_HEIGHT - height, height, wording_counted(counts[i], "key").text, unit, i + 1);
    }
    text_printf(to, "</svg><figcaption><span>now</span><span>%d</span><span>%d %ss</span></figcaption></figure>\n",
                AUDIT_PERIODS / 2, AUDIT_PERIODS, unit);
}

void audit_render_html(const struct audit_report *report, const struct advice_target *target, struct text *to) {
    static const struct medium page = {write_heading, write_paragraph, write_finding, start_table,
                                       write_row,     end_table,       write_chart};
    const char *severity = wording_severity(finding_list_severity(&report->findings));
    text_printf(to, "%s<h1>Audit: <b class=\"%s\">%s</b></h1>\n", head, severity, severity);
    layout_report(report, target, &page, to);
    text_printf(to, "</body>\n</html>\n");
}
