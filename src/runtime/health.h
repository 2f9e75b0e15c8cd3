/* What is wrong with the server at this moment. Each module tells of its own troubles, through its service's hooks. */
#pragma once

#include "audit/finding.h"
#include "base/markup.h"
#include "runtime/instance.h"

/* Adds the findings of every service. It takes no time to speak of, and may be called while a script is busy. */
void health_add_findings(struct instance *instance, struct finding_list *findings);
/* A word or two on why a read could not be answered correctly now, or NULL. */
const char *health_why_not_ready(struct instance *instance);

/* For a service's `write_tables`. `columns` ends with NULL, and each row has a cell for each; all are plain text. */
void health_open_table(struct json *json, const char *title, const char *const *columns);
void health_add_row(struct json *json, const char *const *cells, size_t count);
void health_close_table(struct json *json);
