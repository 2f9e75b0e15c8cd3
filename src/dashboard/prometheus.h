/* /metrics: the rows of the registry, and the figures that need labels. */
#pragma once

#include "audit/report.h"
#include "runtime/instance.h"

/* `report` is the last audit's, or NULL. */
void prometheus_write(struct instance *instance, const struct audit_report *report, struct text *to);
