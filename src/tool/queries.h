/* Questions that every version of Redis, Valkey and Ebb can answer. */
#pragma once

#include "audit/finding.h"
#include "tool/remote.h"

enum {
    DEADLINE_NONE = -1,
    DEADLINE_KEY_GONE = -2,
    QUERY_KEYS_MAX = 10000
};

/* How a server is asked about keys, from the best way down. */
enum lookup {
    LOOKUP_INSPECT,     /* EBB INSPECT, which counts as no hit */
    LOOKUP_PEXPIRETIME, /* from Redis 7 on */
    LOOKUP_PTTL,        /* deadlines may come out a little late, but never early */
};

/* Some keys, as strings of a reply. */
struct key_group {
    redisReply *const *keys;
    size_t count;
};

struct key_facts {
    char type[AUDIT_WORD_SIZE]; /* empty, as `bytes` is 0, where the server will not tell */
    uint64_t bytes;
    int64_t deadline_ms, elements;
};

typedef void key_group_handler(void *context, struct key_group group);
/* SCANs the selected database to its end, or until the remote fails or is stopped. Groups have 1 to `group_size` keys,
   and `handle` also gets an empty one for each step that found none. */
void query_scan(struct remote *remote, struct slice pattern, size_t group_size, key_group_handler *handle,
                void *context);
bool query_select(struct remote *remote, int64_t db);

/* Also asks that this connection's commands do not count as use of their keys, where the server can do that. */
enum lookup query_choose_lookup(struct remote *remote, const struct text *info);
/* In Unix milliseconds, or one of the two constants. */
bool query_deadlines(struct remote *remote, enum lookup lookup, struct key_group group, int64_t *deadlines_ms);
/* `elements` is negative unless the lookup is LOOKUP_INSPECT. */
bool query_facts(struct remote *remote, enum lookup lookup, struct key_group group, struct key_facts *facts);
/* Negative for a type that has none. */
int64_t query_elements(struct remote *remote, struct slice key, const char *type);
/* The server's clock; this machine's if TIME is not allowed. */
int64_t query_time_ms(struct remote *remote);
/* The value after `name` in a map, or a nil reply. */
const redisReply *reply_field(const redisReply *map, const char *name);

/* Replaces `info` by INFO's text, or by nothing where that is not allowed. */
void query_info(struct remote *remote, const char *section, struct text *info);
/* A field's value, or an empty slice. */
struct slice info_field(const struct text *info, const char *name);
/* The number that the value starts with, after any "name="; 0 when there is none. */
uint64_t info_number(const struct text *info, const char *name);
bool info_is_ebb(const struct text *info);
/* As "Valkey 9.1.0". */
void info_name_product(const struct text *info, char name[AUDIT_WORD_SIZE]);
/* Takes the next "dbN:keys=..." line that is in `scope`, a database or AUDIT_ALL_DATABASES. */
bool info_next_database(struct slice *info, int64_t scope, uint32_t *db, uint64_t *keys);
uint64_t info_key_count(const struct text *info, int64_t scope);
