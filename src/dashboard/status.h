/* What the page shows of the server's present state, apart from the audit. page/types.d.ts has its form. */
#pragma once

#include "base/markup.h"
#include "runtime/instance.h"

/* Writes fields of an object that is open. */
void status_write(struct instance *instance, struct json *json);
