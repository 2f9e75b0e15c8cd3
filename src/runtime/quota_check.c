#include "runtime/quota_check.h"

#include "keyspace/tenants/quotas.h"
#include "types/value.h"

enum {
    ELEMENT_OVERHEAD_BYTES = 12,
    KEY_OVERHEAD_BYTES = 32,
    ROUNDING_SHARE = 16,
    STORES = KEY_INSERT | KEY_UPDATE,
};

static void refuse(struct call *call, const struct rule *rule) {
    struct text prefix = {0};
    text_append_quoted(&prefix, rule->prefix.bytes);
    call_error(call, "OOM command not allowed: the keys under %s would pass their quota of %zu bytes", prefix.data,
               rule->tenant.quota_bytes);
    text_free(&prefix);
}

static size_t argument_bytes(const struct call *call, size_t first, size_t end) {
    size_t bytes = 0;
    for (size_t i = first; i < end; i++)
        bytes += call->argv[i].length + ELEMENT_OVERHEAD_BYTES;
    return bytes;
}

/* A key has the arguments up to the next key, or if it is alone all that follow. A string has only its longest. */
static void add_run(struct call *call, const struct key_run *run) {
    for (size_t i = 0; i < run->count; i++) {
        size_t at = run->first + i * run->step, end = run->count > 1 ? MIN(at + run->step, call->argc) : call->argc;
        size_t bytes = 0;
        if (call->command->categories & CATEGORY_STRING) {
            for (size_t value = at + 1; value < end; value++)
                bytes = MAX(bytes, call->argv[value].length);
        } else {
            bytes = argument_bytes(call, at + 1, end);
        }
        quotas_add_key(call->keyspace, call->client->db, call->argv[at], bytes, run->flags & KEY_OW);
    }
}

enum quota_verdict quota_admit(struct call *call, bool may_wait) {
    if (quotas_have_slack(call->keyspace, argument_bytes(call, 1, call->argc)))
        return QUOTA_FITS;
    struct key_list keys;
    call_find_keys(call, &keys);
    const struct key_run *end = keys.runs + keys.run_count;
    for (const struct key_run *run = keys.runs; run < end; run++) {
        if (run->flags & STORES)
            add_run(call, run);
    }
    enum room_answer answer = ROOM_READY;
    const struct rule *refusing = NULL;
    for (const struct key_run *run = keys.runs; run < end; run++) {
        for (size_t i = 0; i < run->count && run->flags & STORES; i++) {
            if (answer == ROOM_READY)
                answer = quotas_answer(call->keyspace, key_run_at(run, call->argv, i), may_wait, &refusing);
            else
                quotas_cancel(call->keyspace, key_run_at(run, call->argv, i));
        }
    }
    if (refusing)
        refuse(call, refusing);
    return refusing ? QUOTA_REFUSED : answer == ROOM_LATER ? QUOTA_LATER : QUOTA_FITS;
}

static bool allow(struct call *call, struct slice key, size_t old_bytes, size_t new_bytes) {
    const struct rule *rule = new_bytes > old_bytes ? quotas_check(call->keyspace, key, new_bytes - old_bytes) : NULL;
    if (rule)
        refuse(call, rule);
    return !rule;
}

static bool is_bound(const struct call *call) {
    return UNLIKELY(quotas_are_in_force(call->keyspace)) && !call_is_replayed(call);
}

bool quota_allow_growth(struct call *call, struct slice key, size_t old_bytes, size_t new_bytes) {
    if (!is_bound(call) || new_bytes <= old_bytes)
        return true;
    size_t header_bytes = key.length + KEY_OVERHEAD_BYTES;
    return allow(call, key, old_bytes, memory_round(MEMORY_OBJECT, new_bytes + header_bytes) + KEY_OVERHEAD_BYTES);
}

bool quota_allow_value(struct call *call, const struct entry *entry, const struct object *object,
                       const struct entry *source) {
    if (!is_bound(call))
        return true;
    size_t bytes = value_bytes(call->memory, object);
    size_t old_bytes = entry->stored ? value_bytes(call->memory, entry->stored) : 0;
    size_t margin_bytes = entry->key.length - MIN(entry->key.length, object_key(object).length);
    if (margin_bytes && !object_is_external(object))
        margin_bytes += bytes / ROUNDING_SHARE;
    if (source && rules_match(call->keyspace, source->key) == rules_match(call->keyspace, entry->key))
        old_bytes += bytes;
    else if (!entry->stored)
        margin_bytes += KEY_OVERHEAD_BYTES;
    return allow(call, entry->key, old_bytes, bytes + margin_bytes);
}
