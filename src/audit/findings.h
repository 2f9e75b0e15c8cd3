/* Drawing conclusions from a report's figures. Private to audit/. */
#pragma once

#include "audit/audit.h"

void findings_for_server(struct audit_report *report, const struct audit_context *context);
void findings_for_prefixes(struct audit_report *report, const struct audit_context *context);
