#include "runtime/client.h"

static struct client *create(struct instance *instance, uint32_t flags) {
    struct client *client = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *client);
    *client = (struct client){.instance = instance,
                              .flags = flags,
                              .id = ++instance->last_client_id,
                              .created_us = instance->monotonic_us,
                              .active_us = instance->monotonic_us};
    return client;
}

struct client *client_accept(struct instance *instance, int fd) {
    struct client *client = create(instance, 0);
    client->connection = connection_open(instance->network, fd, client);
    if (!client->connection) {
        memory_free(instance->memory, client);
        return NULL;
    }
    client->out = connection_output(client->connection);
    client_set_authenticated(client, !instance->needs_login);
    chain_append(&instance->clients, &client->link);
    instance->client_count++;
    instance->stats.connections++;
    return client;
}

struct client *client_create_internal(struct instance *instance, struct output *out, uint32_t flags) {
    struct client *client = create(instance, flags | CLIENT_AUTHENTICATED);
    client->out = out;
    return client;
}

static void forget(struct client *client) {
    CHAIN_EACH (link, &client->instance->services) {
        struct service *service = CONTAINER_OF(link, struct service, link);
        if (service->forget_client)
            service->forget_client(service, client);
    }
    client_set_text(client, &client->name, SLICE(""));
}

void client_destroy(struct client *client) {
    if (client->suspension)
        client->suspension->interrupt(client->suspension, WAKE_GONE);
    forget(client);
    client_set_text(client, &client->library_name, SLICE(""));
    client_set_text(client, &client->library_version, SLICE(""));
    client->instance->client_count -= chain_is_linked(&client->link);
    chain_remove(&client->link);
    chain_remove(&client->postponed_link);
    memory_free(client->instance->memory, client);
}

void client_reset(struct client *client) {
    forget(client);
    if (client->connection)
        connection_set_spared(client->connection, false);
    client->db = 0;
    client->out->protocol = 2;
    client->flags &= CLIENT_REPLICA | CLIENT_REPLAYING | CLIENT_SCRIPT;
    client_set_authenticated(client, !client->connection || !client->instance->needs_login);
}

void client_set_authenticated(struct client *client, bool authenticated) {
    client->flags =
        authenticated ? client->flags | CLIENT_AUTHENTICATED : client->flags & ~(uint32_t)CLIENT_AUTHENTICATED;
    if (client->connection)
        connection_set_unauthenticated(client->connection, !authenticated);
}

bool client_check_authenticated(struct client *client) {
    if (UNLIKELY(!(client->flags & CLIENT_AUTHENTICATED)) && !client->instance->needs_login)
        client_set_authenticated(client, true);
    return client->flags & CLIENT_AUTHENTICATED;
}

void client_set_text(struct client *client, char **field, struct slice value) {
    struct memory *memory = client->instance->memory;
    memory_free(memory, *field);
    *field = value.length ? memory_allocate(memory, MEMORY_FIXED, value.length + 1) : NULL;
    if (*field)
        *(char *)mempcpy(*field, value.data, value.length) = '\0';
}

void client_suspend(struct client *client, struct suspension *suspension) {
    client->suspension = suspension;
    if (client->connection)
        connection_pause(client->connection);
}

void client_resume(struct client *client) {
    client->suspension = NULL;
    client->active_us = client->instance->monotonic_us;
    if (client->connection)
        connection_resume(client->connection);
}

void client_retry_postponed(struct instance *instance) {
    for (struct chain *link; (link = chain_pop(&instance->postponed));)
        connection_resume(CONTAINER_OF(link, struct client, postponed_link)->connection);
}
