/* An audit from outside, through SCAN and INFO, of any Redis, Valkey or Ebb, or of a whole cluster. */
#pragma once

#include "audit/report.h"
#include "tool/nodes.h"

struct scan_request {
    int64_t db; /* the selected one, or AUDIT_ALL_DATABASES */
    struct slice within;
    int64_t observe_ms; /* how long the traffic is watched first */
};

/* False, with no report, when a remote fails or is stopped. */
bool scan_audit_run(struct nodes *nodes, struct scan_request request, struct audit_report *report);
struct server_facts scan_audit_read_facts(struct node *node);
