/* The whole server inside the target's process. It opens no socket, takes no signal and stays in its directory. */
#pragma once

#include "runtime/admission.h"
#include "runtime/instance.h"
#include "server/configuration.h"

struct server {
    struct instance *instance;
    struct configuration configuration;
    struct service watchdog;
    struct gate fence;
};

/* Installs every module. Call it inside the scratch directory. */
void server_create(struct server *server);
/* As configuration_load. */
bool server_configure(struct server *server, const char *const *arguments);
/* With limits that keep an input short, and then `arguments`. An endless script sets instance->stopping. */
bool server_start(struct server *server, const char *const *arguments);
/* A turn that does not wait. */
void server_turn(struct server *server);
void server_destroy(struct server *server);
