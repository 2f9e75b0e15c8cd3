/* What replication tells the audit, the page and /readyz. */
#pragma once

#include "audit/finding.h"
#include "replication/state.h"

void replication_add_findings(struct service *service, struct finding_list *findings);
const char *replication_why_not_ready(struct service *service);
