/* The reply of KEYS. */
#pragma once

#include "runtime/call.h"

/* Ends the reply with the names in the client's database that match, as of now. */
void key_names_reply(struct call *call, struct slice pattern);
