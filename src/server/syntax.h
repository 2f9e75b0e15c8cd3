/* A command's `syntax`, as the tree of arguments from which redis-cli makes its hints. */
#pragma once

#include "protocol/reply.h"

/* Replies with the array that COMMAND DOCS has under "arguments". */
void syntax_reply(struct output *out, struct slice syntax);
