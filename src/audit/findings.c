#include "audit/findings.h"

#include <stdarg.h>
#include <stdio.h>

struct finding finding_make(enum severity severity, const char *id, const char *format, ...) {
    struct finding finding = {.severity = severity};
    (void)snprintf(finding.id, sizeof finding.id, "%s", id);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding.message, sizeof finding.message, format, arguments);
    va_end(arguments);
    return finding;
}

void finding_add(struct audit_report *report, const struct finding *finding) {
    struct finding *findings = report->findings;
    if (finding->severity <= findings[AUDIT_FINDINGS - 1].severity)
        return;
    size_t at = report->finding_count < AUDIT_FINDINGS ? report->finding_count++ : AUDIT_FINDINGS - 1;
    for (; at > 0 && findings[at - 1].severity < finding->severity; at--)
        findings[at] = findings[at - 1];
    findings[at] = *finding;
    report->severity = findings[0].severity;
}
