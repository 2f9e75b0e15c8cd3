/* Audits of the running server, in slices between requests: EBB AUDIT, and reports for other modules. */
#pragma once

#include "audit/report.h"
#include "runtime/instance.h"

struct auditor;

/* `read_container_bytes` gives the memory that the process may use before the kernel kills it. */
struct auditor *auditor_install(struct instance *instance, size_t (*read_container_bytes)(void));
/* Starts an audit of all databases soon, unless one is running or waiting. It walks every key, so ask sparingly. */
void auditor_request(struct auditor *auditor);
/* The last finished audit of all databases, or NULL. The next is written over it, between turns of the server. */
const struct audit_report *auditor_last_report(const struct auditor *auditor);
/* How many such have finished: it changes when the report does. */
uint64_t auditor_report_number(const struct auditor *auditor);
const struct hot_keys *auditor_hot_keys(const struct auditor *auditor);
