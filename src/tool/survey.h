/* An audit from outside, through SCAN and INFO, of any Redis or Valkey. */
#pragma once

#include "audit/report.h"
#include "tool/remote.h"

/* Watches the traffic for `observe_ms`, then walks database `db`, which is the selected one, or AUDIT_ALL_DATABASES.
   `info` is the server's INFO ALL. False, with no report, when the remote stops going. */
bool survey_server(struct remote *remote, const struct text *info, int64_t db, int64_t observe_ms,
                   struct audit_report *report);
/* How many keys INFO says there are to walk. */
uint64_t survey_key_count(const struct text *info, int64_t db);
bool survey_is_ebb(const struct text *info);
