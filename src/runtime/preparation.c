#include "runtime/preparation.h"

#include <stdalign.h>

#include "base/clock.h"
#include "base/metric.h"
#include "keyspace/room.h"
#include "runtime/admission.h"
#include "runtime/frozen_keys.h"
#include "runtime/module.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    STEP_ROOM_BYTES = 128 * KIB,
    LAST_STEP_ROOM_BYTES = 48 * KIB,
    OLD_PAGES_ALLOWANCE_BYTES = 256 * KIB,
};

struct preparations {
    struct module module;
    struct chain running, finished;
    struct chain clients; /* those of `running`, by their postponed_link */
    struct gate gate;
    const struct client *loader;
    uint64_t total;
    bool has_postponed;
};

struct preparing {
    struct preparations *preparations;
    struct chain link;
    struct client *client;
    struct command *command;
    struct request *request;
    struct object **views;
    uint64_t errors_at_finish;
    bool passes_limit;
    bool is_overdue; /* it was finished at the last tick already */
    alignas(16) unsigned char state[];
};

static struct preparing *preparing_of(struct chain *link) {
    return CONTAINER_OF(link, struct preparing, link);
}

static struct preparation *state_of(struct preparing *preparing) {
    return (struct preparation *)(void *)preparing->state;
}

static void ignore_progress(void *context) {
    (void)context;
}

static void finish(struct preparing *preparing) {
    chain_remove(&preparing->link);
    chain_append(&preparing->preparations->finished, &preparing->link);
    preparing->errors_at_finish = preparing->client->instance->stats.errors;
    chain_remove(&preparing->client->postponed_link);
    if (preparing->client->connection)
        connection_end_long_reply(preparing->client->connection);
}

static void watch_old_pages(struct preparation *preparation) {
    size_t bytes = 0;
    for (size_t i = 0; i < preparation->value_count; i++)
        bytes += preparation->values[i] ? pages_changed_bytes(value_pages(preparation->values[i])) : 0;
    preparation->holds_writers |=
        bytes > OLD_PAGES_ALLOWANCE_BYTES && bytes - OLD_PAGES_ALLOWANCE_BYTES > room_free_bytes(preparation->keyspace);
}

/* A full server still answers every read. Where nothing can be evicted, one at a time may pass the limit. */
static enum room_answer take_turn_past_limit(struct preparing *preparing) {
    CHAIN_EACH (link, &preparing->preparations->running) {
        if (preparing_of(link)->passes_limit && link != &preparing->link)
            return ROOM_LATER;
    }
    preparing->passes_limit = true;
    return ROOM_READY;
}

static enum room_answer make_room(struct preparing *preparing) {
    struct keyspace *keyspace = state_of(preparing)->keyspace;
    if (preparing->client->flags & CLIENT_REPLAYING) {
        room_recover(keyspace, STEP_ROOM_BYTES);
        return room_awaits_snapshot(keyspace, STEP_ROOM_BYTES) ? ROOM_LATER : ROOM_READY;
    }
    enum room_answer answer = room_make_some(keyspace, STEP_ROOM_BYTES);
    /* A write has to stay under the limit, or its second admission would be refused with the result still held. */
    if (answer == ROOM_NEVER && preparing->command->row.flags & COMMAND_GROWS)
        return room_make_some(keyspace, LAST_STEP_ROOM_BYTES);
    return answer == ROOM_NEVER ? take_turn_past_limit(preparing) : answer;
}

static bool step(struct service *service) {
    struct preparations *preparations = module_of(service);
    struct chain *link = chain_pop(&preparations->running);
    if (!link)
        return false;
    chain_append(&preparations->running, link);
    struct preparing *preparing = preparing_of(link);
    struct preparation *preparation = state_of(preparing);
    enum room_answer room = make_room(preparing);
    if (room == ROOM_LATER)
        return true;
    preparation->lacks_room = room == ROOM_NEVER;
    uint64_t start_ticks = clock_ticks();
    if (preparation->lacks_room || !preparation->step(preparation))
        finish(preparing);
    preparing->command->ticks += clock_ticks() - start_ticks;
    watch_old_pages(preparation);
    return true;
}

void preparations_admit_loader(struct instance *instance, const struct client *loader) {
    ((struct preparations *)module_find(instance, step))->loader = loader;
}

void preparations_step(struct instance *instance) {
    step(&((struct preparations *)module_find(instance, step))->module.service);
}

static bool is_held_by(struct chain *list, const struct pages *pages) {
    CHAIN_EACH (link, list) {
        const struct preparation *preparation = state_of(preparing_of(link));
        for (size_t i = 0; preparation->holds_writers && i < preparation->value_count; i++) {
            if (preparation->values[i] && pages_have_view(pages, value_pages(preparation->values[i])))
                return true;
        }
    }
    return false;
}

static bool is_held(void *context, const struct pages *pages) {
    struct preparations *preparations = context;
    return is_held_by(&preparations->running, pages) || is_held_by(&preparations->finished, pages);
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct preparations *preparations = CONTAINER_OF(gate, struct preparations, gate);
    if (!(call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE)) || !frozen_keys_object(call, is_held, preparations))
        return VERDICT_PASS;
    preparations->has_postponed = true;
    return VERDICT_POSTPONE;
}

bool preparation_is_possible(const struct call *call) {
    if (!call->may_wait || !call_is_replayed(call))
        return call->may_wait && call->client->connection;
    const struct preparations *preparations = module_find(call->instance, step);
    return call->flags & COMMAND_GROWS && (call->client->connection || call->client == preparations->loader);
}

void preparation_start(struct call *call, const struct preparation *preparation, size_t size) {
    struct preparations *preparations = module_find(call->instance, step);
    struct preparing *preparing = memory_allocate(call->memory, MEMORY_FIXED, sizeof *preparing + size);
    *preparing = (struct preparing){
        .preparations = preparations,
        .client = call->client,
        .command = call->command,
        .request = request_copy(call->memory, call->argv, call->argc),
        .views = memory_allocate(call->memory, MEMORY_FIXED, preparation->value_count * sizeof(struct object *))};
    for (size_t i = 0; i < preparation->value_count; i++)
        preparing->views[i] = preparation->values[i] ? value_freeze(call->memory, preparation->values[i]) : NULL;
    struct preparation *kept = memcpy(preparing->state, preparation, size);
    kept->values = (const struct object *const *)preparing->views;
    kept->keyspace = call->keyspace;
    kept->argv = preparing->request->argv;
    chain_append(&preparations->running, &preparing->link);
    chain_remove(&call->client->postponed_link);
    chain_append(&preparations->clients, &call->client->postponed_link);
    preparations->total++;
    admission_add_gate(call->instance, &preparations->gate);
    if (call->client->connection)
        connection_begin_long_reply(call->client->connection, ignore_progress, NULL);
    call->awaits_room = true;
}

void preparation_free(struct preparation *preparation) {
    struct preparing *preparing = CONTAINER_OF((void *)preparation, struct preparing, state);
    struct preparations *preparations = preparing->preparations;
    struct instance *instance = preparations->module.instance;
    preparation->release(preparation);
    for (size_t i = 0; i < preparation->value_count; i++) {
        if (preparing->views[i])
            keyspace_discard(instance->keyspace, preparing->views[i]);
    }
    chain_remove(&preparing->link);
    request_free(instance->memory, preparing->request);
    memory_free(instance->memory, preparing->views);
    memory_free(instance->memory, preparing);
    if (chain_is_empty(&preparations->running) && chain_is_empty(&preparations->finished))
        admission_remove_gate(&preparations->gate);
    if (preparations->has_postponed)
        client_retry_postponed(instance);
    preparations->has_postponed = false;
}

static bool is_request_of(const struct request *request, const struct call *call) {
    for (size_t i = 0; request->argc == call->argc && i < call->argc; i++) {
        struct slice kept = request->argv[i], given = call->argv[i];
        if (kept.length != given.length || (kept.data != given.data && !slice_equal(kept, given)))
            return false;
    }
    return request->argc == call->argc;
}

static void drop_finished(struct preparations *preparations, const struct client *client) {
    CHAIN_EACH (link, &preparations->finished) {
        if (preparing_of(link)->client == client)
            preparation_free(state_of(preparing_of(link)));
    }
}

struct preparation *preparation_take(struct call *call) {
    if (!preparation_is_possible(call))
        return NULL;
    struct preparations *preparations = module_find(call->instance, step);
    CHAIN_EACH (link, &preparations->finished) {
        struct preparing *preparing = preparing_of(link);
        if (preparing->client == call->client && is_request_of(preparing->request, call)) {
            chain_remove(link);
            state_of(preparing)->may_be_late = preparing->errors_at_finish != call->instance->stats.errors;
            return state_of(preparing);
        }
    }
    drop_finished(preparations, call->client);
    return NULL;
}

/* A request that was refused on its second admission never comes for its result, and one that is postponed then must
   not keep others waiting. */
static void tick(struct service *service) {
    struct preparations *preparations = module_of(service);
    CHAIN_EACH (link, &preparations->finished) {
        struct preparing *preparing = preparing_of(link);
        if (preparing->is_overdue && !chain_is_linked(&preparing->client->postponed_link)) {
            preparation_free(state_of(preparing));
        } else if (preparing->is_overdue && state_of(preparing)->holds_writers) {
            state_of(preparing)->holds_writers = false;
            client_retry_postponed(preparations->module.instance);
        } else {
            preparing->is_overdue = true;
        }
    }
}

static void forget_client(struct service *service, struct client *client) {
    struct preparations *preparations = module_of(service);
    CHAIN_EACH (link, &preparations->running) {
        if (preparing_of(link)->client == client)
            finish(preparing_of(link));
    }
    drop_finished(preparations, client);
}

static const struct metric_row metric_rows[] = {
    {"stats", "prepared_writes", METRIC_COUNTER, offsetof(struct preparations, total),
     .help = "Times that a large COPY, RESTORE or STORE was worked on in the background."},
};

void preparations_install(struct instance *instance) {
    struct preparations *preparations = module_create(instance, sizeof *preparations,
                                                      (struct service){.step = step,
                                                                       .work = "preparing a write",
                                                                       .tick = tick,
                                                                       .forget_client = forget_client,
                                                                       .destroy = module_free});
    chain_init(&preparations->running);
    chain_init(&preparations->finished);
    chain_init(&preparations->clients);
    preparations->gate = (struct gate){.place = GATE_SNAPSHOT, .check = check_call};
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), preparations);
}
