/* Removing nearly all of a large list or sorted set, in a time that depends only on what stays. */
#pragma once

#include "commands/common/ranks.h"
#include "runtime/call.h"

/* Leaves the key with the elements at `kept`, which are in order, and announces `event`: what goes is freed in steps.
   False, with nothing done, when too much stays for that to pay, or to be held twice. */
bool trimming_keep_few(struct call *call, struct entry *entry, const struct ranks *kept, size_t count,
                       enum change_class class, const char *event);
