/* Drawing conclusions from a report's figures. Private to audit/. */
#pragma once

#include "audit/audit.h"
#include "base/check.h"

void findings_for_server(struct audit_report *report, const struct audit_context *context);
void findings_for_prefixes(struct audit_report *report, const struct audit_context *context);

struct finding finding_make(enum severity severity, const char *id, const char *format, ...) PRINTF_LIKE(3);
/* Keeps the report's findings in order, the worst first. When it is full, the least goes. */
void finding_add(struct audit_report *report, const struct finding *finding);
