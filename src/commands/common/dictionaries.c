#include "commands/common/dictionaries.h"

#include "commands/common/repeats.h"
#include "commands/common/scanning.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/long_reply.h"
#include "types/dictionary/hash.h"
#include "types/dictionary/sample.h"

struct element_reply {
    struct output *out;
    unsigned parts;
    int64_t due_before_ms;
};

static struct element_reply element_reply_for(const struct call *call, unsigned parts) {
    return (struct element_reply){call->out, parts, timeline_due_before(call->keyspace)};
}

static void reply_element(void *context, const struct element *element) {
    const struct element_reply *reply = context;
    if (element->deadline_ms < reply->due_before_ms)
        return;
    if (reply->parts & PARTS_PAIRED)
        reply_array(reply->out, 2);
    if (reply->parts & PART_MEMBER)
        reply_bulk(reply->out, element->member);
    if (reply->parts & PART_VALUE)
        reply_bulk(reply->out, element->value);
}

size_t dictionaries_count(const struct call *call, const struct object *object) {
    return object ? hash_live_count(object, timeline_due_before(call->keyspace)) : 0;
}

struct dictionary_reply {
    struct long_reply base;
    unsigned parts;
    int64_t due_before_ms;
    uint64_t cursor;
};

static void write_element(void *context, const struct element *element) {
    struct dictionary_reply *reply = context;
    if (element->deadline_ms < reply->due_before_ms)
        return;
    if (reply->parts & PARTS_PAIRED)
        reply_array(reply->base.out, 2);
    if (reply->parts & PART_MEMBER)
        long_reply_bulk(&reply->base, element->member);
    if (reply->parts & PART_VALUE)
        long_reply_bulk(&reply->base, element->value);
}

static bool write_elements(struct long_reply *base) {
    struct dictionary_reply *reply = CONTAINER_OF(base, struct dictionary_reply, base);
    const struct object *object = base->values[0];
    reply->cursor = dictionary_walk(object, reply->cursor, long_reply_step_elements(object), write_element, reply);
    return reply->cursor;
}

void dictionaries_reply_all(struct call *call, const struct object *object, unsigned parts) {
    struct dictionary_reply reply = {.base = {.write = write_elements, .values = &object, .value_count = 1},
                                     .parts = parts,
                                     .due_before_ms = timeline_due_before(call->keyspace)};
    if (object)
        long_reply_run(call, &reply.base, sizeof reply);
}

void dictionaries_remove(struct call *call, struct entry *entry, enum change_class class, const char *event) {
    int64_t removed = 0;
    if (entry->object) {
        keyspace_edit(call->keyspace, entry, object_type(entry->object));
        for (size_t i = 2; i < call->argc; i++)
            removed += dictionary_remove(call->memory, &entry->object, call->argv[i]);
        call_commit(call, entry, class, removed ? event : NULL);
    }
    reply_integer(call->out, removed);
}

void dictionaries_run_count(struct call *call, enum object_type type) {
    struct entry entry;
    if (call_read(call, call->argv[1], type, &entry))
        reply_integer(call->out, (int64_t)dictionaries_count(call, entry.object));
}

static void scan_element(void *context, const struct element *element) {
    struct scan *scan = context;
    if (element->deadline_ms < timeline_due_before(scan->call->keyspace) || !scan_matches(scan, element->member))
        return;
    scan_add(scan, element->member);
    if (!scan->names_only)
        scan_add(scan, element->value);
}

void dictionaries_run_scan(struct call *call, enum object_type type) {
    struct scan scan;
    struct entry entry;
    if (!scan_parse_cursor(call, call->argv[2], &scan) || !call_read(call, call->argv[1], type, &entry) ||
        (entry.object && !scan_parse_options(&scan, 3, type == TYPE_HASH ? SCAN_ALLOWS_NOVALUES : 0)))
        return;
    scan.names_only |= type == TYPE_SET;
    scan_begin(&scan);
    scan_end(&scan, entry.object ? dictionary_walk(entry.object, scan.cursor, scan.count, scan_element, &scan) : 0);
}

static void reply_sample(struct call *call, const struct object *object, size_t count, bool distinct, unsigned parts) {
    struct element_reply reply = element_reply_for(call, parts);
    struct sample sample = {keyspace_random(call->keyspace), count, distinct, reply.due_before_ms};
    dictionary_sample(call->memory, object, &sample, reply_element, &reply);
}

void dictionaries_run_pick(struct call *call, enum object_type type) {
    struct entry entry;
    if (!call_read(call, call->argv[1], type, &entry))
        return;
    if (entry.object)
        reply_sample(call, entry.object, 1, false, PART_MEMBER);
    else
        reply_null(call->out);
}

void dictionaries_run_sample(struct call *call, enum object_type type, int64_t count, unsigned parts) {
    struct entry entry;
    if (!call_read(call, call->argv[1], type, &entry))
        return;
    bool distinct = count >= 0;
    size_t live = dictionaries_count(call, entry.object);
    size_t wanted = distinct || !live ? MIN((size_t)count, live) : (size_t)-count;
    if (wanted && !repeats_fit(call, entry.object, live, wanted, parts & PART_VALUE))
        return;
    reply_array(call->out, parts == (PART_MEMBER | PART_VALUE) ? 2 * wanted : wanted);
    if (distinct && wanted == live)
        dictionaries_reply_all(call, entry.object, parts);
    else if (wanted)
        reply_sample(call, entry.object, wanted, distinct, parts);
}
