/* What the HTTP port serves: the page, /metrics and /healthz. Whoever listens on that port hands its sockets over. */
#pragma once

#include "runtime/instance.h"

struct auditor;
struct dashboard;

struct dashboard *dashboard_install(struct instance *instance, struct auditor *auditor);
/* While it is off, as at first, it takes no memory or time. Switching it off closes its connections. */
bool dashboard_switch(struct dashboard *dashboard, bool on, struct text *error);
/* Takes over a socket, while it is on. An untrusted peer is refused unless there is a password, as by protected-mode.
 */
void dashboard_accept(struct dashboard *dashboard, int fd, bool is_untrusted);
