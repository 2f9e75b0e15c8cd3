/* Lua 5.1 reads an unknown escape such as "\." as the bare character, and scripts rely on that. LuaJIT refuses it. */
#pragma once

#include "memory/buffer.h"

/* Appends the source without the backslashes of such escapes. */
void escapes_drop_unknown(struct slice source, struct buffer *to);
