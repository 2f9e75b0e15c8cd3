/* What /readyz, the audit and the page learn of the cluster. These are hooks of the cluster's service. */
#pragma once

#include "cluster/state.h"

const char *cluster_why_not_ready(struct service *service);
void cluster_add_findings(struct service *service, struct finding_list *findings);
void cluster_write_tables(struct service *service, struct json *json);
