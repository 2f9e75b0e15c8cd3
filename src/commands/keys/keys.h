/* What the commands that work on keys of any type share, with each other and with the string commands. */
#pragma once

#include "keyspace/prefetch.h"
#include "runtime/call.h"

/* Each changes a key that exists, announces that, and propagates it as DEL, PEXPIREAT or PERSIST. */
void keys_delete(struct call *call, struct entry *entry);
/* A deadline that has passed deletes the key. */
void keys_expire(struct call *call, struct entry *entry, int64_t deadline_ms);
/* False when it had no deadline. */
bool keys_persist(struct call *call, struct entry *entry);

/* Like call_find_to_read, but does not count as a use of the key. */
static inline bool keys_inspect(struct call *call, struct slice key, struct entry *entry) {
    return keyspace_find(call->keyspace, call->client->db, key, FIND_COUNT | FIND_AS_STORED, entry);
}

/* For a command all of whose arguments are keys: call it before finding each, so that their cache misses overlap. */
static inline void keys_prefetch(struct call *call, size_t argument) {
    size_t left = call->argc - argument;
    if (argument % PREFETCH_KEYS_MAX == 1 && left > 1)
        prefetch_keys(call->keyspace, call->client->db, call->argv + argument, MIN(left, PREFETCH_KEYS_MAX));
}
