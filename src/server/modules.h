/* Puts the server together. */
#pragma once

#include "commands/instance.h"

struct configuration;
struct process;

/* Installs every module. Returns the one that the main function has to tell when the server is ready. */
struct process *modules_install(struct instance *instance, const struct configuration *configuration);

/* The modules of this folder that offer nothing else. */
void reception_install(struct instance *instance);
void memory_limit_install(struct instance *instance);
