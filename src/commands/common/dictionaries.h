/* What the commands of hashes and of sets share. The key is the first argument, and no reply shows a due field. */
#pragma once

#include "runtime/call.h"
#include "types/collection.h"

/* What a reply gives of each element. */
enum element_parts {
    PART_MEMBER = 1 << 0,
    PART_VALUE = 1 << 1,
    PARTS_PAIRED = 1 << 2 /* in an array of their own */
};

/* `object` may be NULL in these two. The second writes no header, and ends the reply. */
size_t dictionaries_count(const struct call *call, const struct object *object);
void dictionaries_reply_all(struct call *call, const struct object *object, unsigned parts);

/* Removes the members that the arguments after the key name, and replies with how many there were. */
void dictionaries_remove(struct call *call, struct entry *entry, enum change_class class, const char *event);

/* Whole commands: HLEN and SCARD, HSCAN and SSCAN, HRANDFIELD and SRANDMEMBER without a count and with one. */
void dictionaries_run_count(struct call *call, enum object_type type);
void dictionaries_run_scan(struct call *call, enum object_type type);
void dictionaries_run_pick(struct call *call, enum object_type type);
void dictionaries_run_sample(struct call *call, enum object_type type, int64_t count, unsigned parts);
