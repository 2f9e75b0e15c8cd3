/* Between replies and Lua values, by Redis's rules. */
#pragma once

#include <lua.h>

#include "protocol/reply.h"

/* Marks an error table whose error has been counted in INFO errorstats already. The name is Redis's. */
#define CONVERSION_COUNTED_FIELD "ignore_error_stats_update"

/* Takes the one whole reply that `reply` holds, and pushes its value. May raise an error. */
void conversion_push_reply(lua_State *lua, struct output *reply);
/* Pushes {[name] = text}. */
void conversion_push_tagged(lua_State *lua, const char *name, struct slice text);

/* Writes the value on top, as a script that speaks RESP `script_protocol` means it. Runs none of the script's code.
   False, with the output unusable, when the value is nested too deeply or the output overflows. */
bool conversion_write_value(lua_State *lua, struct output *out, int script_protocol);
