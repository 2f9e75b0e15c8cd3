/* Which requests would copy pages of a frozen collection, for the gates that bound such copying. */
#pragma once

#include "runtime/call.h"

struct pages;

/* Returns whether the request has to wait because of this collection, which has a view. */
typedef bool frozen_key_judge(void *context, const struct pages *pages);

/* Asks `judge` of each frozen collection that the request, or the transaction that it runs, changes in place. NULL
   objects to all of them, and to a script that names no key. */
bool frozen_keys_object(struct call *call, frozen_key_judge *judge, void *context);
