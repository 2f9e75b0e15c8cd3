/* The start of the state of each module in this folder, which lives as long as the instance. */
#pragma once

#include "runtime/call.h"

struct module {
    struct service service;
    struct instance *instance;
};

/* A zeroed block of `size` that starts with a module, added as a service. A `destroy` hook ends with module_free. */
void *module_create(struct instance *instance, size_t size, struct service hooks);
void module_free(struct service *service);

/* The module that has this `step` hook, which must be installed. */
void *module_find(const struct instance *instance, bool (*step)(struct service *service));

/* The block that module_create returned. */
static inline void *module_of(struct service *service) {
    return CONTAINER_OF(service, struct module, service);
}

/* The flags of most commands that are for operators. */
#define COMMAND_OPERATOR (COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)

/* Who may do something risky, as in enable-debug-command. */
enum permission {
    PERMISSION_NO,
    PERMISSION_YES,
    PERMISSION_LOCAL
};

extern const char *const permission_names[];

bool permission_covers(enum permission permission, const struct client *client);
