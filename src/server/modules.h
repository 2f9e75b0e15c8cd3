/* Puts the server together. */
#pragma once

#include "runtime/instance.h"

struct persistence;
struct configuration;
struct dashboard;
struct process;

/* Installs every module. Returns the one that the main function has to tell when the server is ready. */
struct process *modules_install(struct instance *instance, const struct configuration *configuration);

/* The modules of this folder that offer nothing else. */
void listening_install(struct instance *instance, struct dashboard *dashboard);
void memory_limit_install(struct instance *instance);
void compression_host_install(struct instance *instance);
void config_commands_install(struct instance *instance, const struct configuration *configuration);
void acl_commands_install(struct instance *instance);
void info_install(struct instance *instance);
void statistics_install(struct instance *instance);
void client_commands_install(struct instance *instance);
void client_limits_install(struct instance *instance);
void client_buffers_install(struct instance *instance);
void io_threads_install(struct instance *instance);
void pause_install(struct instance *instance);
void slowlog_install(struct instance *instance);
void latency_install(struct instance *instance);
void percentiles_install(struct instance *instance);
void memory_doctor_install(struct instance *instance);
void monitor_install(struct instance *instance);
void introspection_install(struct instance *instance);
void absent_features_install(struct instance *instance);
void debug_install(struct instance *instance, struct persistence *persistence);
