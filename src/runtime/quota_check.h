/* The quotas of rules, as a command meets them. A refusal is an OOM error that names the rule. */
#pragma once

#include "runtime/call.h"

enum quota_verdict {
    QUOTA_FITS,
    QUOTA_REFUSED, /* after call_error */
    QUOTA_LATER,   /* the prefix is making room: ask again in the next turn */
};

/* For what the arguments of a command that grows will take. If it `may_wait`, objects may move and keys go. */
enum quota_verdict quota_admit(struct call *call, bool may_wait);
/* For a command that stores more than its arguments: whether `key` may go from `old_bytes` to `new_bytes`. Nothing
   moves, so entries stay valid. */
bool quota_allow_growth(struct call *call, struct slice key, size_t old_bytes, size_t new_bytes);
/* The same for `object` as the entry's new value. If it is `source`'s and leaves that key, pass that; or else NULL. */
bool quota_allow_value(struct call *call, const struct entry *entry, const struct object *object,
                       const struct entry *source);
