#include "tool/queries.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"

enum {
    /* Keys that one SCAN looks at, however few of them a handler takes at once. */
    SCAN_COUNT_MIN = 200
};

static bool is_array_of_strings(const redisReply *reply) {
    for (size_t i = 0; i < reply->elements; i++) {
        if (reply->element[i]->type != REDIS_REPLY_STRING)
            return false;
    }
    return reply->type == REDIS_REPLY_ARRAY;
}

void query_scan(struct remote *remote, struct slice pattern, size_t group_size, key_group_handler *handle,
                void *context) {
    uint64_t cursor = 0;
    do {
        remote_send(remote, "SCAN %llu MATCH %b COUNT %d", (unsigned long long)cursor, pattern.data, pattern.length,
                    (int)MAX(group_size, SCAN_COUNT_MIN));
        if (!remote_expect(remote, REDIS_REPLY_ARRAY, "SCAN"))
            return;
        redisReply *reply = remote_keep(remote);
        if (reply->elements != 2 || !number_parse_unsigned(remote_slice(reply->element[0]), &cursor) ||
            !is_array_of_strings(reply->element[1]))
            remote_fail(remote, "SCAN got an unexpected reply");
        for (size_t done = 0; remote_is_ok(remote) && done < MAX(reply->element[1]->elements, 1);) {
            const redisReply *keys = reply->element[1];
            size_t count = MIN(keys->elements - done, group_size);
            handle(context, (struct key_group){count ? keys->element + done : NULL, count});
            done += group_size;
        }
        freeReplyObject(reply);
    } while (cursor && remote_is_ok(remote));
}

bool query_select(struct remote *remote, int64_t db) {
    if (db != remote->db) {
        remote_send(remote, "SELECT %d", (int)db);
        remote_expect(remote, REDIS_REPLY_STATUS, "SELECT");
    }
    remote->db = db;
    return remote_is_ok(remote);
}

/* By trying, as COMMAND INFO would not tell whether this user may run it. A redirection shows that it may. */
static bool may_run(struct remote *remote, const char *command) {
    remote_send(remote, command, "");
    const redisReply *reply = remote_read(remote);
    return reply && (reply->type != REDIS_REPLY_ERROR || slice_starts_with(remote_slice(reply), SLICE("MOVED")) ||
                     memmem(reply->str, reply->len, "to access", strlen("to access")));
}

enum lookup query_choose_lookup(struct remote *remote, const struct text *info) {
    remote_send(remote, "CLIENT NO-TOUCH ON");
    remote_read(remote);
    if (info_is_ebb(info) && may_run(remote, "EBB INSPECT %s"))
        return LOOKUP_INSPECT;
    return may_run(remote, "PEXPIRETIME %s") ? LOOKUP_PEXPIRETIME : LOOKUP_PTTL;
}

/* Rounded up. */
static int64_t read_time_ms(struct remote *remote) {
    const redisReply *reply = remote_read(remote);
    int64_t seconds, microseconds;
    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
        number_parse_integer(remote_slice(reply->element[0]), &seconds) && seconds >= 0 && seconds <= UINT32_MAX &&
        number_parse_integer(remote_slice(reply->element[1]), &microseconds))
        return seconds * 1000 + microseconds / 1000 % 1000 + 1;
    return clock_wall_us() / 1000 + 1;
}

int64_t query_time_ms(struct remote *remote) {
    remote_send(remote, "TIME");
    return read_time_ms(remote);
}

static void copy_type(struct key_facts *facts, const redisReply *reply) {
    bool is_text = reply && (reply->type == REDIS_REPLY_STATUS || reply->type == REDIS_REPLY_STRING);
    (void)snprintf(facts->type, sizeof facts->type, "%s", is_text ? reply->str : "");
}

static void send_inspections(struct remote *remote, struct key_group group) {
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "EBB INSPECT %b", group.keys[i]->str, group.keys[i]->len);
}

static struct key_facts read_inspection(struct remote *remote) {
    struct key_facts facts = {.deadline_ms = DEADLINE_KEY_GONE};
    const redisReply *reply = remote_read(remote);
    if (reply && reply->elements >= 4) {
        facts = (struct key_facts){.bytes = (uint64_t)reply->element[1]->integer,
                                   .deadline_ms = reply->element[2]->integer,
                                   .elements = reply->element[3]->integer};
        copy_type(&facts, reply->element[0]);
    } else if (reply && reply->type != REDIS_REPLY_NIL) {
        remote_fail_with(remote, "EBB INSPECT", reply);
    }
    return facts;
}

static bool query_deadlines_plainly(struct remote *remote, bool exact, struct key_group group, int64_t *deadlines_ms) {
    const char *command = exact ? "PEXPIRETIME" : "PTTL";
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "%s %b", command, group.keys[i]->str, group.keys[i]->len);
    if (!exact)
        remote_send(remote, "TIME");
    for (size_t i = 0; i < group.count; i++) {
        const redisReply *reply = remote_expect(remote, REDIS_REPLY_INTEGER, command);
        deadlines_ms[i] = reply ? reply->integer : DEADLINE_KEY_GONE;
    }
    int64_t now_ms = exact ? 0 : read_time_ms(remote);
    for (size_t i = 0; i < group.count; i++) {
        if (deadlines_ms[i] >= 0)
            deadlines_ms[i] = MIN(deadlines_ms[i], INT64_MAX - now_ms) + now_ms;
    }
    return !remote->failed;
}

bool query_deadlines(struct remote *remote, enum lookup lookup, struct key_group group, int64_t *deadlines_ms) {
    if (lookup != LOOKUP_INSPECT)
        return query_deadlines_plainly(remote, lookup == LOOKUP_PEXPIRETIME, group, deadlines_ms);
    send_inspections(remote, group);
    for (size_t i = 0; i < group.count; i++)
        deadlines_ms[i] = read_inspection(remote).deadline_ms;
    return !remote->failed;
}

bool query_facts(struct remote *remote, enum lookup lookup, struct key_group group, struct key_facts *facts) {
    if (lookup == LOOKUP_INSPECT) {
        send_inspections(remote, group);
        for (size_t i = 0; i < group.count; i++)
            facts[i] = read_inspection(remote);
        return !remote->failed;
    }
    int64_t *deadlines_ms = calloc(group.count + 1, sizeof *deadlines_ms);
    CHECK(deadlines_ms);
    query_deadlines(remote, lookup, group, deadlines_ms);
    for (size_t i = 0; i < group.count; i++) {
        remote_send(remote, "MEMORY USAGE %b", group.keys[i]->str, group.keys[i]->len);
        remote_send(remote, "TYPE %b", group.keys[i]->str, group.keys[i]->len);
    }
    for (size_t i = 0; i < group.count; i++) {
        const redisReply *reply = remote_read(remote);
        facts[i] = (struct key_facts){.deadline_ms = deadlines_ms[i], .elements = -1};
        facts[i].bytes = reply && reply->type == REDIS_REPLY_INTEGER ? (uint64_t)MAX(reply->integer, 0) : 0;
        copy_type(&facts[i], remote_read(remote));
    }
    free(deadlines_ms);
    return !remote->failed;
}

int64_t query_elements(struct remote *remote, struct slice key, const char *type) {
    static const char *const counters[][2] = {
        {"list", "LLEN"}, {"hash", "HLEN"}, {"set", "SCARD"}, {"zset", "ZCARD"}, {"stream", "XLEN"}};
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        if (strcmp(type, counters[i][0]) != 0)
            continue;
        remote_send(remote, "%s %b", counters[i][1], key.data, key.length);
        const redisReply *reply = remote_read(remote);
        return reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : -1;
    }
    return -1;
}

const redisReply *reply_field(const redisReply *map, const char *name) {
    static const redisReply nil = {.type = REDIS_REPLY_NIL};
    for (size_t i = 0; i + 1 < map->elements; i += 2) {
        if (slice_equal(remote_slice(map->element[i]), slice_of(name)))
            return map->element[i + 1];
    }
    return &nil;
}

void query_info(struct remote *remote, const char *section, struct text *info) {
    text_free(info);
    remote_send(remote, "INFO %s", section);
    const redisReply *reply = remote_read(remote);
    if (reply && reply->type == REDIS_REPLY_STRING)
        text_append(info, remote_slice(reply));
    else if (reply && slice_starts_with(remote_slice(reply), SLICE("NOAUTH")))
        remote_fail(remote, "the server wants a password (NOAUTH); give it with -a, --askpass or REDISCLI_AUTH");
}

struct slice info_field(const struct text *info, const char *name) {
    for (struct slice rest = text_slice(info); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        if (slice_equal(slice_cut(&line, ':'), slice_of(name)))
            return slice_cut(&line, '\r');
    }
    return SLICE("");
}

uint64_t info_number(const struct text *info, const char *name) {
    struct slice value = info_field(info, name), first = slice_cut(&value, ',');
    if (memchr(first.data, '=', first.length))
        slice_cut(&first, '=');
    uint64_t number;
    return number_parse_unsigned(first, &number) ? number : 0;
}

bool info_is_ebb(const struct text *info) {
    return info_field(info, "audit_seen_keys").length != 0;
}

void info_name_product(const struct text *info, char name[AUDIT_WORD_SIZE]) {
    static const char *const products[][2] = {
        {"redis_version", "Redis"}, {"valkey_version", "Valkey"}, {"ebb_version", "Ebb"}};
    (void)snprintf(name, AUDIT_WORD_SIZE, "A server that hides its INFO");
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        struct slice version = info_field(info, products[i][0]);
        if (version.length)
            (void)snprintf(name, AUDIT_WORD_SIZE, "%s %.*s", products[i][1], (int)MIN(version.length, 20),
                           version.data);
    }
}

bool info_next_database(struct slice *info, int64_t scope, uint32_t *db, uint64_t *keys) {
    while (info->length) {
        struct slice line = slice_cut(info, '\n'), name = slice_cut(&line, ':');
        int64_t number;
        slice_cut(&line, '=');
        if (slice_starts_with(name, SLICE("db")) &&
            number_parse_integer((struct slice){name.data + 2, name.length - 2}, &number) && number >= 0 &&
            number <= INT32_MAX && (scope == AUDIT_ALL_DATABASES || scope == number) &&
            number_parse_unsigned(slice_cut(&line, ','), keys)) {
            *db = (uint32_t)number;
            return true;
        }
    }
    return false;
}

uint64_t info_key_count(const struct text *info, int64_t scope) {
    struct slice rest = text_slice(info);
    uint64_t total = 0, keys;
    for (uint32_t number; info_next_database(&rest, scope, &number, &keys);)
        total += keys;
    return total;
}
