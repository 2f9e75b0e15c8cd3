/* What the files of string commands share. One that takes a call and returns false has replied with the error. */
#pragma once

#include "runtime/call.h"
#include "types/string/string_value.h"

/* An absent key reads as the empty string. */
static inline struct slice strings_value_of(const struct entry *entry) {
    return entry->object ? string_value(entry->object) : SLICE("");
}

/* Null for an absent key. */
static inline void strings_reply_value(struct call *call, const struct entry *entry) {
    if (entry->object)
        reply_bulk(call->out, string_value(entry->object));
    else
        reply_null(call->out);
}

/* Turns inclusive indexes, which may count from the end, into ones below `length`. False when nothing lies between. */
static inline bool strings_clamp_range(int64_t *first, int64_t *last, int64_t length) {
    *first = *first < 0 ? MAX(*first + length, 0) : *first;
    *last = *last < 0 ? MAX(*last + length, 0) : *last;
    *last = MIN(*last, length - 1);
    return *first <= *last;
}

/* The longest string that this client may make: proto-max-bulk-len. */
uint64_t strings_max_bytes(const struct call *call);
/* Makes room to edit the string, grown to at least `length`. That may evict it: the entry is kept current. */
bool strings_reserve(struct call *call, struct entry *entry, uint64_t length);
/* Begins the edit that strings_reserve made room for, and returns the bytes. End it with call_commit. */
char *strings_edit(struct call *call, struct entry *entry, size_t length);

/* The position of a bit. With a `field_bits` other than 0, "#n" stands for the nth field of that width. */
bool strings_parse_bit_offset(struct call *call, struct slice text, unsigned field_bits, uint64_t *offset);
