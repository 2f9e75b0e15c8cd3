/* A report as text, as JSON, and as one self-contained HTML page. All three are ASCII, and each ends with a newline. */
#pragma once

#include "audit/report.h"
#include "base/text.h"

void audit_render_text(const struct audit_report *report, struct text *to);
/* docs/rules-and-audit.md lists the fields. Names are escaped as in the text, and then as JSON needs. */
void audit_render_json(const struct audit_report *report, struct text *to);
void audit_render_html(const struct audit_report *report, struct text *to);
