/* A report as text, as JSON, and as one self-contained HTML page. All three are UTF-8, and each ends with a newline. */
#pragma once

#include "audit/advice.h"
#include "audit/report.h"
#include "base/markup.h"

void audit_render_text(const struct audit_report *report, const struct advice_target *target, struct text *to);
/* docs/audit.md lists the fields. */
void audit_render_json(const struct audit_report *report, const struct advice_target *target, struct text *to);
void audit_render_html(const struct audit_report *report, const struct advice_target *target, struct text *to);

/* Parts of the JSON, as a field of an open object. */
void audit_render_findings(const struct finding_list *findings, const struct advice_target *target, struct json *json);
void audit_render_hot_names(const struct hot_names *hot, struct json *json);
