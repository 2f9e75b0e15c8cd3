/* What the commands for the TTLs of fields share with those for the TTLs of members. */
#pragma once

#include "commands/hashes/options.h"

/* A type whose elements can have deadlines, and its words. It is the `module` of the rows below. */
struct timed_family {
    enum object_type type;
    enum change_class class;
    const char *list_word, *put_command, *remove_command, *expire_command, *persist_command;
    const char *remove_event, *expired_event, *expire_event, *persist_event;
};

extern const struct timed_family timed_hashes, timed_sets, timed_zsets;

/* A hash's for any other type. */
static inline const struct timed_family *timed_family_of(enum object_type type) {
    return type == TYPE_SET ? &timed_sets : type == TYPE_ZSET ? &timed_zsets : &timed_hashes;
}

void timed_run_expire(struct call *call);
void timed_run_pexpire(struct call *call);
void timed_run_expireat(struct call *call);
void timed_run_pexpireat(struct call *call);
void timed_run_persist(struct call *call);
void timed_run_ttl(struct call *call);
void timed_run_pttl(struct call *call);
void timed_run_expiretime(struct call *call);
void timed_run_pexpiretime(struct call *call);

/* Sets the deadline of the one element that `options` names, and replies whether it exists. */
void timed_expire_one(struct call *call, const struct timed_family *family, const struct hash_options *options);
/* Propagates elements that have just been put, and then their deadlines. */
void timed_propagate_put(struct call *call, const struct timed_family *family, const struct object *object,
                         struct field_list names);
