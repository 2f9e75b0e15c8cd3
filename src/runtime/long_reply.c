/*
 * While a client gets a long reply, its `out` points to a queue in which pushed messages wait for the reply's end.
 *
 * A frozen value costs nothing until it changes; then its old pages pile up for as long as the reader takes. When
 * they are more than memory can spare, the readers are hurried: their replies are written out without waiting for the
 * socket, and become an ordinary backlog. Until that is done, writes to those values wait, and no others.
 */
#include "runtime/long_reply.h"

#include "base/clock.h"
#include "base/metric.h"
#include "keyspace/room.h"
#include "memory/blob.h"
#include "protocol/header.h"
#include "runtime/admission.h"
#include "runtime/frozen_keys.h"
#include "runtime/module.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    STEPS_IN_COMMAND = 8,
    PIECE_BYTES = 48 * KIB,
    UNSENT_BYTES = 48 * KIB,
    ALLOWANCE_SHARE = 128,
    ALLOWANCE_MIN_BYTES = 256 * KIB,
    /* Of writes, between two looks at what the readers hold. */
    ARGUMENTS_PER_REVIEW = 64,
};

/* Long bytes that are sent from where they lie, and what was written after them. */
struct long_part {
    struct long_part *next;
    struct slice bytes;
    struct output after;
};

struct long_delivery {
    struct output *out;
    struct long_part *first, *last;
    bool is_written;
};

struct long_replies {
    struct module module;
    struct chain readers, runnable;
    struct gate gate;
    uint64_t count, total, hurried_total, held_bytes;
    size_t unreviewed_arguments;
    bool is_over_budget, has_postponed;
};

struct reader {
    struct long_replies *replies;
    struct chain link, run_link;
    struct client *client;
    struct command *command;
    struct long_reply *reply;
    struct long_delivery delivery;
    struct output pushes;
    bool is_hurried;
    struct object *views[];
};

size_t long_reply_step_elements(const struct object *collection) {
    const struct pages *pages = value_pages(collection);
    size_t count = pages ? LONG_REPLY_STEP_BYTES * pages->count / pages_content_bytes(pages) + 1 : SIZE_MAX;
    return MIN(count, LONG_REPLY_STEP_ELEMENTS);
}

void long_reply_append(struct long_reply *reply, struct slice bytes) {
    struct long_delivery *delivery = reply->delivery;
    struct memory *memory = reply->out->memory;
    /* Anything shorter may lie in a block that compaction moves. */
    if (!delivery || bytes.length <= MEMORY_SLAB_MAX_BYTES || blob_behind(memory, bytes)) {
        output_append(reply->out, bytes);
        return;
    }
    struct long_part *part = memory_allocate(memory, MEMORY_FIXED, sizeof *part);
    *part = (struct long_part){.bytes = bytes};
    output_init(&part->after, memory);
    part->after.protocol = reply->out->protocol;
    *(delivery->first ? &delivery->last->next : &delivery->first) = part;
    delivery->last = part;
    reply->out = &part->after;
}

void long_reply_long_bulk(struct long_reply *reply, struct slice bytes) {
    reply->out->cursor = header_write(output_reserve(reply->out, HEADER_MAX_BYTES), '$', (int64_t)bytes.length);
    long_reply_append(reply, bytes);
    output_append(reply->out, SLICE("\r\n"));
}

static void drop_part(struct long_delivery *delivery) {
    struct long_part *part = delivery->first;
    delivery->first = part->next;
    output_clear(&part->after);
    memory_free(delivery->out->memory, part);
}

/* Returns whether there is more. */
static bool advance(struct long_reply *reply, struct long_delivery *delivery) {
    struct long_part *part = delivery->first;
    if (!part) {
        reply->out = delivery->out;
        reply->delivery = delivery;
        delivery->is_written = !reply->write(reply);
        reply->delivery = NULL;
    } else if (part->bytes.length > PIECE_BYTES) {
        output_append(delivery->out, (struct slice){part->bytes.data, PIECE_BYTES});
        part->bytes = (struct slice){part->bytes.data + PIECE_BYTES, part->bytes.length - PIECE_BYTES};
    } else {
        output_append(delivery->out, part->bytes);
        output_transfer(delivery->out, &part->after);
        drop_part(delivery);
    }
    return delivery->first || !delivery->is_written;
}

static void release(struct long_reply *reply) {
    if (reply->release)
        reply->release(reply);
}

static void make_runnable(void *context) {
    struct reader *reader = context;
    struct instance *instance = reader->client->instance;
    reader->client->active_us = instance->monotonic_us;
    if (chain_is_linked(&reader->run_link) || connection_unsent_bytes(reader->client->connection) > UNSENT_BYTES / 2)
        return;
    chain_append(&reader->replies->runnable, &reader->run_link);
    instance->has_background_work = true;
}

static bool step(struct service *service);

static void continue_later(struct call *call, const struct long_reply *reply, size_t size,
                           const struct long_delivery *delivery) {
    struct long_replies *replies = module_find(call->instance, step);
    struct client *client = call->client;
    struct reader *reader =
        memory_allocate(call->memory, MEMORY_FIXED, sizeof *reader + reply->value_count * sizeof(struct object *));
    *reader = (struct reader){.replies = replies,
                              .client = client,
                              .command = call->command,
                              .reply = memcpy(memory_allocate(call->memory, MEMORY_FIXED, size), reply, size),
                              .delivery = *delivery};
    for (size_t i = 0; i < reply->value_count; i++)
        reader->views[i] = reply->values[i] ? value_freeze(call->memory, reply->values[i]) : NULL;
    reader->reply->values = (const struct object *const *)reader->views;
    output_init(&reader->pushes, call->memory);
    reader->pushes.protocol = client->out->protocol;
    reader->pushes.limit_bytes = client->out->limit_bytes;
    client->out = &reader->pushes;
    chain_append(&replies->readers, &reader->link);
    chain_append(&replies->runnable, &reader->run_link);
    replies->count++;
    replies->total++;
    admission_add_gate(call->instance, &replies->gate);
    connection_begin_long_reply(client->connection, make_runnable, reader);
}

bool long_reply_is_whole(const struct call *call) {
    return call->nested || !call->client->connection || call->client->flags & (CLIENT_REPLAYING | CLIENT_REPLICA);
}

void long_reply_run(struct call *call, struct long_reply *reply, size_t size) {
    reply->keyspace = call->keyspace;
    reply->out = call->out;
    if (long_reply_is_whole(call)) {
        while (reply->write(reply) && !call->out->overflowed) {
        }
        release(reply);
        return;
    }
    struct long_delivery delivery = {.out = call->out};
    bool is_heard = call->out == call->client->out, has_more = is_heard;
    for (int steps = 0; has_more && steps < STEPS_IN_COMMAND; steps++)
        has_more = advance(reply, &delivery);
    if (has_more)
        continue_later(call, reply, size, &delivery);
    else
        release(reply);
}

struct bulk_reply {
    struct long_reply base;
    struct slice bytes;
};

/* Its one call comes inside the command. */
static bool write_bulk(struct long_reply *base) {
    long_reply_bulk(base, CONTAINER_OF(base, struct bulk_reply, base)->bytes);
    return false;
}

void long_reply_one_bulk(struct call *call, const struct object *value, struct slice bytes) {
    if (LIKELY(bytes.length <= MEMORY_SLAB_MAX_BYTES)) {
        reply_bulk(call->out, bytes);
        return;
    }
    struct bulk_reply reply = {{.write = write_bulk, .values = &value, .value_count = 1}, bytes};
    long_reply_run(call, &reply.base, sizeof reply);
}

/* A view that several readers share counts once. */
static size_t bytes_held_by(const struct reader *reader) {
    const struct long_reply *reply = reader->reply;
    size_t bytes = reply->held_bytes ? reply->held_bytes(reply) : 0;
    for (size_t i = 0; i < reply->value_count; i++) {
        const struct pages *pages = reader->views[i] ? value_pages(reader->views[i]) : NULL;
        if (pages)
            bytes += pages->bytes / pages->holders;
        else if (reader->views[i])
            bytes += value_unshared_bytes(reader->views[i]);
    }
    return bytes;
}

static void hurry(struct reader *reader) {
    reader->replies->hurried_total += !reader->is_hurried;
    reader->is_hurried = true;
    if (!chain_is_linked(&reader->run_link))
        chain_append(&reader->replies->runnable, &reader->run_link);
}

static void review(struct long_replies *replies) {
    struct instance *instance = replies->module.instance;
    replies->held_bytes = replies->unreviewed_arguments = 0;
    CHAIN_EACH (link, &replies->readers)
        replies->held_bytes += bytes_held_by(CONTAINER_OF(link, struct reader, link));
    size_t allowance_bytes = MAX(room_limit(instance->keyspace) / ALLOWANCE_SHARE, ALLOWANCE_MIN_BYTES);
    replies->is_over_budget = replies->held_bytes > allowance_bytes &&
                              replies->held_bytes - allowance_bytes > room_free_bytes(instance->keyspace);
    if (replies->is_over_budget) {
        CHAIN_EACH (link, &replies->readers) {
            if (bytes_held_by(CONTAINER_OF(link, struct reader, link)))
                hurry(CONTAINER_OF(link, struct reader, link));
        }
    } else if (replies->has_postponed) {
        replies->has_postponed = false;
        client_retry_postponed(instance);
    }
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct long_replies *replies = CONTAINER_OF(gate, struct long_replies, gate);
    if (!(call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE)) || !room_limit(call->keyspace))
        return VERDICT_PASS;
    replies->unreviewed_arguments += call->argc;
    if (replies->unreviewed_arguments > ARGUMENTS_PER_REVIEW + replies->count)
        review(replies);
    if (!replies->is_over_budget || !frozen_keys_object(call, NULL, NULL))
        return VERDICT_PASS;
    replies->has_postponed = true;
    return VERDICT_POSTPONE;
}

static void end(struct reader *reader) {
    struct long_replies *replies = reader->replies;
    struct client *client = reader->client;
    struct instance *instance = client->instance;
    while (reader->delivery.first)
        drop_part(&reader->delivery);
    release(reader->reply);
    for (size_t i = 0; i < reader->reply->value_count; i++) {
        if (reader->views[i])
            keyspace_discard(instance->keyspace, reader->views[i]);
    }
    client->out = reader->delivery.out;
    client->spooled_bytes = 0;
    output_transfer(client->out, &reader->pushes);
    connection_end_long_reply(client->connection);
    chain_remove(&reader->link);
    chain_remove(&reader->run_link);
    memory_free(instance->memory, reader->reply);
    memory_free(instance->memory, reader);
    if (!--replies->count)
        admission_remove_gate(&replies->gate);
    if (replies->is_over_budget || !replies->count)
        review(replies);
}

static bool step(struct service *service) {
    struct long_replies *replies = module_of(service);
    struct chain *link = chain_pop(&replies->runnable);
    if (!link)
        return false;
    struct reader *reader = CONTAINER_OF(link, struct reader, run_link);
    struct connection *connection = reader->client->connection;
    if (output_size(reader->delivery.out) > UNSENT_BYTES &&
        network_buffers_are_short(replies->module.instance->network)) {
        bool has_others = !chain_is_empty(&replies->runnable);
        chain_append(&replies->runnable, link);
        return has_others;
    }
    uint64_t start_ticks = clock_ticks();
    bool has_more = advance(reader->reply, &reader->delivery);
    reader->command->ticks += clock_ticks() - start_ticks;
    reader->client->active_us = reader->client->instance->monotonic_us;
    connection_send_soon(connection);
    if (!has_more)
        end(reader);
    else if (!connection_is_closing(connection) &&
             (reader->is_hurried || connection_unsent_bytes(connection) < UNSENT_BYTES))
        chain_append(&replies->runnable, link);
    return !chain_is_empty(&replies->runnable);
}

/* What a reader holds counts against its client-output-buffer-limit. */
static void tick(struct service *service) {
    struct long_replies *replies = module_of(service);
    review(replies);
    CHAIN_EACH (link, &replies->readers) {
        struct reader *reader = CONTAINER_OF(link, struct reader, link);
        reader->client->spooled_bytes = bytes_held_by(reader) + output_size(&reader->pushes);
        connection_report_backlog(reader->client->connection);
    }
}

static void forget_client(struct service *service, struct client *client) {
    struct long_replies *replies = module_of(service);
    if (!client->connection || client->out == connection_output(client->connection))
        return;
    CHAIN_EACH (link, &replies->readers) {
        if (CONTAINER_OF(link, struct reader, link)->client == client)
            end(CONTAINER_OF(link, struct reader, link));
    }
}

static const struct metric_row metric_rows[] = {
    {"clients", "long_replies_in_progress", METRIC_GAUGE, offsetof(struct long_replies, count),
     .help = "Clients that are getting a large reply in slices."},
    {"memory", "long_replies_held_bytes", METRIC_GAUGE, offsetof(struct long_replies, held_bytes),
     .help = "Bytes of old values and working space that large replies in progress hold."},
    {"stats", "long_replies", METRIC_COUNTER, offsetof(struct long_replies, total),
     .help = "Replies that were written in slices while other clients went on."},
    {"stats", "long_replies_hurried", METRIC_COUNTER, offsetof(struct long_replies, hurried_total),
     .help = "Those of them that were written ahead of their reader, as they held memory that was needed."},
};

void long_replies_install(struct instance *instance) {
    struct long_replies *replies = module_create(instance, sizeof *replies,
                                                 (struct service){.step = step,
                                                                  .work = "long replies",
                                                                  .tick = tick,
                                                                  .forget_client = forget_client,
                                                                  .destroy = module_free});
    chain_init(&replies->readers);
    chain_init(&replies->runnable);
    replies->gate = (struct gate){.place = GATE_SNAPSHOT, .check = check_call};
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), replies);
}
