#include "node.h"

#include "base/option.h"
#include "commands/families.h"
#include "failure.h"
#include "persistence/persistence.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "runtime/lifecycle.h"

enum {
    CALL_MAX_WORDS = 16
};

#define EACH_SERVICE(node, service)                \
    CHAIN_EACH (link, &(node)->instance->services) \
        for (struct service *service = CONTAINER_OF(link, struct service, link); service; (service) = NULL)

/* The CPU's counter is real, so it must never decide that the clock is to be read. */
static void ignore_ticks(struct instance *instance) {
    instance->fresh_ticks = UINT64_MAX;
    instance->us_per_tick = 0;
}

void node_open(struct node *node) {
    struct instance *instance = instance_create(random_seed());
    CHECK(instance);
    *node = (struct node){.instance = instance, .keyspace = instance->keyspace};
    families_install(instance);
    node->persistence = persistence_install(instance);
    output_init(&node->out, instance->memory);
    node->client = client_create_internal(instance, &node->out, 0);
    node_set(node, "loglevel", "nothing");
    node_set(node, "save", "");
    ignore_ticks(instance);
}

void node_start(struct node *node) {
    struct text error = {0};
    CHECK(setting_load(options_find(node->instance->options, SLICE("appendonly")), &SLICE("yes"), 1, &error));
    REQUIRE(instance_start(node->instance, &error), "The server does not start: %s", error.data);
    ignore_ticks(node->instance);
}

void node_close(struct node *node) {
    client_destroy(node->client);
    output_clear(&node->out);
    text_free(&node->replies);
    instance_destroy(node->instance);
}

void node_set(struct node *node, const char *option, const char *value) {
    struct text error = {0};
    REQUIRE(options_set(node->instance->options, slice_of(option), slice_of(value), &error), "Cannot set %s: %s",
            option, error.data);
}

void drain_output(struct output *from, struct text *to) {
    for (struct iovec vector; output_peek(from, &vector, 1); output_consume(from, vector.iov_len))
        text_append(to, (struct slice){vector.iov_base, vector.iov_len});
}

struct reply node_take_reply(struct node *node) {
    node->replies.length = 0;
    drain_output(&node->out, &node->replies);
    return (struct reply){text_slice(&node->replies)};
}

struct reply node_call(struct node *node, const char *format, ...) {
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    struct slice argv[CALL_MAX_WORDS];
    size_t argc = 0;
    for (struct slice rest = text_slice(&line); rest.length && argc < CALL_MAX_WORDS;)
        argv[argc++] = slice_cut(&rest, ' ');
    dispatch_request(node->client, argv, argc);
    text_free(&line);
    return node_take_reply(node);
}

bool node_step(struct node *node) {
    bool more = keyspace_upkeep_step(node->keyspace);
    EACH_SERVICE(node, service) {
        effects_settle(node->instance->effects);
        more |= service->step && service->step(service);
    }
    return more;
}

void node_tick(struct node *node) {
    EACH_SERVICE(node, service) {
        if (service->tick)
            service->tick(service);
    }
}

void node_end_turn(struct node *node) {
    loop_serve(node->instance->loop);
    instance_run_tasks(node->instance);
    EACH_SERVICE(node, service) {
        if (service->before_replies)
            service->before_replies(service);
    }
}
