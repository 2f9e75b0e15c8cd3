/* What the page shows of the server's present state, apart from the audit. page/types.d.ts has its form. */
#pragma once

#include "audit/advice.h"
#include "base/markup.h"
#include "commands/ebb/hot_keys.h"
#include "runtime/instance.h"

/* Writes fields of an object that is open. */
void status_write(struct instance *instance, const struct hot_keys *hot_keys, const struct advice_target *target,
                  struct json *json);
