/* What the two files of list commands share. */
#pragma once

#include "runtime/call.h"
#include "types/list/list.h"

static inline const char *lists_push_event(enum list_end end) {
    return end == LIST_HEAD ? "lpush" : "rpush";
}

/* Ends a reply with `count` bulk strings, starting `skipped` elements in from an end. */
void lists_reply_elements(struct call *call, const struct object *list, enum list_end from, size_t skipped,
                          size_t count);
