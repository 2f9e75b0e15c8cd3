/* The server as a process: daemonizing, the pid file, systemd, signals and SHUTDOWN. */
#pragma once

#include "runtime/instance.h"

struct process *process_install(struct instance *instance);
/* These tell the log, and whoever started the server. */
void process_report_ready(struct process *process);
void process_report_failure(struct process *process, const char *message);
void process_report_stopping(struct process *process);
