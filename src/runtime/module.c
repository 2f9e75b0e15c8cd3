#include "runtime/module.h"

const char *const permission_names[] = {"no", "yes", "local", NULL};

void *module_create(struct instance *instance, size_t size, struct service hooks) {
    struct module *module = memory_allocate_zeroed(instance->memory, size);
    *module = (struct module){hooks, instance};
    if (!hooks.destroy)
        module->service.destroy = module_free;
    instance_add_service(instance, &module->service);
    return module;
}

void *module_find(const struct instance *instance, bool (*step)(struct service *service)) {
    struct chain *link = instance->services.next;
    for (; service_of(link)->step != step; link = link->next)
        CHECK(link->next != &instance->services);
    return module_of(service_of(link));
}

void module_free(struct service *service) {
    struct module *module = module_of(service);
    memory_free(module->instance->memory, module);
}

bool permission_covers(enum permission permission, const struct client *client) {
    return permission == PERMISSION_YES ||
           (permission == PERMISSION_LOCAL && client->connection && connection_is_local(client->connection));
}
